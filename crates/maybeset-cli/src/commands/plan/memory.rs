//! Amounts of memory as people type them.

const PREFIXES: [&str; 6] = ["", "k", "m", "g", "t", "p"];

fn bytes(text: &str) -> Option<u64> {
    let text = text.to_ascii_lowercase();
    let number = text.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit = &text[number.len()..];
    let unit = unit.strip_suffix('b').unwrap_or(unit);
    let (prefix, base) = unit.strip_suffix('i').map_or((unit, 1000u64), |unit| (unit, 1024));
    let power = PREFIXES.iter().position(|&known| known == prefix)?;
    let bytes = number.trim().parse::<f64>().ok()? * base.pow(power as u32) as f64;
    (0.0..u64::MAX as f64).contains(&bytes).then(|| bytes.round() as u64)
}

/// `4096`, `100M`, `100MB` or `1.5GiB`, in bytes.
pub fn parse(text: &str) -> Result<u64, String> {
    bytes(text).ok_or_else(|| {
        "expected a size from 64 bytes to 16,000 PiB, such as 4096, 100MB or 1.5GiB".into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_is_decimal_unless_its_unit_has_an_i() {
        for text in ["1500000", "1.5e6", "1.5M", "1.5 MB", "1500kb", "1500000B"] {
            assert_eq!(parse(text), Ok(1_500_000), "{text}");
        }
        assert_eq!(parse("1.5GiB"), Ok(3 << 29));
        for text in ["", "MB", "-1", "1,5M", "1e30", "NaN", "inf", "3 bits", "é"] {
            assert!(parse(text).is_err(), "{text}");
        }
    }
}
