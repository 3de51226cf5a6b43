//! Parses addresses and counts as trace decoders and spreadsheets format them.

use anyhow::{Result, anyhow};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Radix {
    Hex,
    Decimal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Address {
    /// Marked as hexadecimal: `0x4ee0`, `4ee0h`, `$4ee0`.
    Marked(u64),
    /// Unmarked, but with a letter or a leading zero, which only hexadecimal has.
    Bare(u64),
    /// Decimal digits that may be meant as hexadecimal, read as decimal.
    Digits(u64),
}

impl Address {
    pub fn parse(field: &[u8], separator: u8) -> Result<Self> {
        Self::try_parse(field, separator).ok_or_else(|| create_parse_error(field, "an address"))
    }

    pub fn try_parse(field: &[u8], separator: u8) -> Option<Self> {
        match strip_quoting(field) {
            [b'0', b'x' | b'X', digits @ ..] | [b'$', digits @ ..] | [digits @ .., b'h' | b'H'] => {
                parse_digits(digits, 16).map(Self::Marked)
            }
            digits => match parse_decimal(digits, separator) {
                Some(value) if digits[0] != b'0' || value == 0 => Some(Self::Digits(value)),
                _ => parse_digits(digits, 16).map(Self::Bare),
            },
        }
    }

    /// Returns `None` if the digits are invalid in `radix`.
    pub fn to_value(self, radix: Radix) -> Option<u64> {
        match (self, radix) {
            (Self::Marked(value), _) | (Self::Bare(value), Radix::Hex) => Some(value),
            (Self::Digits(value), Radix::Decimal) => Some(value),
            (Self::Digits(value), Radix::Hex) => parse_digits(value.to_string().as_bytes(), 16),
            (Self::Bare(value), Radix::Decimal) => {
                parse_digits(format!("{value:x}").as_bytes(), 10)
            }
        }
    }
}

pub fn parse_count(field: &[u8], separator: u8, description: &str) -> Result<u64> {
    let value = match strip_quoting(field) {
        [b'0', b'x' | b'X', digits @ ..] => parse_digits(digits, 16),
        digits => parse_decimal(digits, separator).or_else(|| parse_exact_scientific(digits)),
    };
    value.ok_or_else(|| create_parse_error(field, description))
}

/// Scientific notation that still has every digit: `1.234E+03`, but not `1.2E+03`.
fn parse_exact_scientific(field: &[u8]) -> Option<u64> {
    let (mantissa, exponent) = str::from_utf8(field).ok()?.split_once(['E', 'e'])?;
    let (integer_part, decimals) = mantissa.split_once(['.', ',']).unwrap_or((mantissa, ""));
    let (digits, zeros) = decimals.split_at_checked(exponent.parse().ok()?)?;
    parse_digits([integer_part, digits].concat().as_bytes(), 10)
        .filter(|_| zeros.bytes().all(|z| z == b'0'))
}

fn create_parse_error(field: &[u8], description: &str) -> anyhow::Error {
    let text: String = String::from_utf8_lossy(field).chars().take(40).collect();
    match text.to_ascii_uppercase().contains("E+") {
        true => {
            anyhow!("`{text}` is not {description}: a spreadsheet rounded it, so import it as text")
        }
        false if text.is_empty() => anyhow!("{description} is missing"),
        false => anyhow!("`{text}` is not {description}"),
    }
}

/// Strips the quoting that protects a value in a spreadsheet, or that follows a space.
fn strip_quoting(field: &[u8]) -> &[u8] {
    match field {
        [b'=', b'"', inner @ .., b'"'] | [b'"', inner @ .., b'"'] | [b'\'', inner @ ..] => inner,
        _ => field,
    }
}

fn parse_digits(digits: &[u8], radix: u32) -> Option<u64> {
    let shift_in = |number: u64, &byte: &u8| match char::from(byte).to_digit(radix) {
        Some(digit) => number.checked_mul(radix.into())?.checked_add(digit.into()),
        None => (byte == b'_').then_some(number),
    };
    digits.first().filter(|&&first| first != b'_').and(digits.iter().try_fold(0, shift_in))
}

/// An integer, optionally with thousands separators or a zero fraction. Locales that separate
/// fields by semicolons have a decimal comma.
fn parse_decimal(digits: &[u8], separator: u8) -> Option<u64> {
    const GROUP_SEPARATORS: [char; 6] = [',', '.', ' ', '\'', '\u{a0}', '\u{202f}'];
    if digits.iter().all(u8::is_ascii_alphanumeric) {
        return parse_digits(digits, 10);
    }
    let text = str::from_utf8(digits).ok()?;
    let point = if separator == b';' { ',' } else { '.' };
    let (integer_part, decimals) = match text.rsplit_once([',', '.']) {
        Some((integer_part, tail))
            if tail.len() != 3 || text[integer_part.len()..].starts_with(point) =>
        {
            (integer_part, tail)
        }
        _ => (text, ""),
    };
    let groups: Vec<&str> = integer_part.split(GROUP_SEPARATORS).collect();
    let is_grouped = groups.len() == 1
        || ((1..=3).contains(&groups[0].len()) && groups[1..].iter().all(|g| g.len() == 3));
    // `1,000` could be one or a thousand in a file that came from another locale.
    let is_integer = decimals.len() != 3 && decimals.bytes().all(|digit| digit == b'0');
    (is_grouped && is_integer).then(|| parse_digits(groups.concat().as_bytes(), 10))?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_have_several_spellings() {
        let read = |field: &str| Address::try_parse(field.as_bytes(), b',');
        for field in ["0x00004ee0", "0X4EE0", "4ee0h", "$4EE0", "0x0000_4ee0", "=\"0x4ee0\""] {
            assert_eq!(read(field), Some(Address::Marked(0x4ee0)), "{field}");
        }
        assert_eq!(read("4EE0"), Some(Address::Bare(0x4ee0)));
        assert_eq!(read("00004100"), Some(Address::Bare(0x4100)));
        assert_eq!(read("4100").unwrap().to_value(Radix::Hex), Some(0x4100));
        assert_eq!(read("4100").unwrap().to_value(Radix::Decimal), Some(4100));
        for field in ["", "0x", "h", "4.00E+03", "0x10000000000000000", "-4"] {
            assert_eq!(read(field), None, "{field}");
        }
    }

    #[test]
    fn counts_may_be_grouped_but_never_rounded() {
        let read =
            |field: &str, separator| parse_count(field.as_bytes(), separator, "a count").ok();
        for (field, separator) in
            [("1,234", b','), ("1.234", b';'), ("1 234,00", b';'), ("1.2340E+03", b',')]
        {
            assert_eq!(read(field, separator), Some(1234), "{field}");
        }
        for field in ["1.234", "1.000", "12,34", "1.5", "1.2E+06", ""] {
            assert_eq!(read(field, b','), None, "{field}");
        }
    }
}
