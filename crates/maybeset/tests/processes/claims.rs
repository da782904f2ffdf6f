//! A claimed key is new to no other writer, until its claim ends.

use std::time::{Duration, UNIX_EPOCH};

use maybeset::integration::Backend;
use maybeset::prelude::*;
use maybeset::{Error, Keys};

fn claim(file: &FilterFile, keys: &[i64]) -> Vec<bool> {
    let mut claimed = Vec::new();
    file.claimant().unwrap().claim(Keys::Signed(keys), &mut |new| claimed = new.to_vec()).unwrap();
    claimed
}

#[test]
#[allow(unsafe_code)]
fn a_forked_child_follows_its_parents_claims_and_does_not_end_them() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("s");
    let file = FilterFile::open_or_create(&path, &Options::new()).unwrap();
    assert_eq!(claim(&file, &[1, 2, 1, 3]), [true, true, false, true]);
    let mut status = -1;
    // SAFETY: the child allocates, which glibc allows after a fork, uses only this file, and exits.
    unsafe {
        match libc::fork() {
            0 => {
                let is_right = file.insert_many(&[1, 4]).is_ok_and(|new| new == [false, true]);
                drop(file);
                libc::_exit((!is_right).into())
            }
            child => libc::waitpid(child, &mut status, 0),
        }
    };
    assert_eq!(status, 0);
    let other = FilterFile::open(&path).unwrap();
    let act = |new: &[bool]| {
        assert_eq!(new, [false, true]);
        Ok::<_, Error>(())
    };
    other.insert_after(&[2, 5], act).unwrap();
    assert!(!other.insert_if_absent(3).unwrap());
    assert_eq!(other.contains_many(&[1, 2, 3, 4, 5]).unwrap(), [true, false, true, true, true]);
    file.claimant().unwrap().commit_oldest().unwrap();
    assert!(other.contains(2).unwrap());
}

#[test]
fn a_keys_window_starts_when_it_is_claimed() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options::new().window(Duration::from_secs(100)).caller_time();
    let open = || FilterFile::open_or_create(folder.path().join("w"), &options).unwrap();
    let (file, other) = (open(), open());
    let at = |seconds| other.advance_to(UNIX_EPOCH + Duration::from_secs(seconds)).unwrap();
    at(0);
    claim(&file, &[1]);
    claim(&file, &[2, 3]);
    at(100);
    assert_eq!([claim(&file, &[2]), claim(&other, &[2])], [[false]; 2]);
    file.claimant().unwrap().commit_oldest().unwrap();
    assert!(other.contains(1).unwrap());
    at(125);
    assert_eq!([claim(&file, &[2]), claim(&other, &[3, 2])].concat(), [true, true, false]);
    file.claimant().unwrap().commit_oldest().unwrap();
    assert_eq!(other.contains_many(&[1, 2, 3]).unwrap(), [false; 3]);
    assert_eq!(claim(&other, &[2]), [false]);
}
