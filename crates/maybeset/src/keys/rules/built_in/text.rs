//! The `text` rule: one spelling whatever the case, the width and the spacing.

use super::fold::{Class, Folding, fold};

/// The key's one spelling. A key that is not UTF-8 is its own, so that no two such keys become one.
pub(super) fn spelling<'a>(key: &'a [u8], text: &'a mut Vec<u8>) -> &'a [u8] {
    if str::from_utf8(key).is_err() {
        return key;
    }
    text.clear();
    let mut follows_space = false;
    fold(key, Folding::Plain, |class, bytes, _| match class {
        Class::Nothing => {}
        Class::Space => follows_space = !text.is_empty(),
        _ => {
            text.extend(std::mem::take(&mut follows_space).then_some(b' '));
            text.extend(bytes.iter().map(u8::to_ascii_lowercase));
        }
    });
    text
}
