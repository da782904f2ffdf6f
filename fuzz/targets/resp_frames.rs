//! Any bytes as what a Redis client sends. The commands that are found do not depend on where the stream is cut.
#![no_main]

use maybeset_server::frames::{FrameLimits, Frames, Malformed};

const LIMITS: FrameLimits = FrameLimits { bytes: 1000, words: 20 };

fn read(stream: &[u8], step: usize) -> (Vec<Vec<Vec<u8>>>, Option<Malformed>) {
    let (mut frames, mut input, mut found) = (Frames::default(), Vec::new(), Vec::new());
    for piece in stream.chunks(step) {
        input.extend(piece);
        let fault = frames.read(&mut input, LIMITS).err();
        let words = frames.words(&input);
        let owned = |command: &[&[u8]]| command.iter().map(|word| word.to_vec()).collect();
        found.extend(frames.commands(&words).into_iter().map(owned));
        input.drain(..frames.consume(frames.len()));
        if fault.is_some() {
            assert_eq!(frames.read(&mut input, LIMITS).err(), fault);
            assert!(frames.is_empty());
            return (found, fault);
        }
    }
    (found, None)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&step, stream)) = data.split_first() else { return };
    assert_eq!(read(stream, usize::from(step) + 1), read(stream, usize::MAX));
});
