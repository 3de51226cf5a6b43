//! Human-readable number formats.

/// Three significant digits with an SI prefix: `1.25 s`, `340 µs`.
pub fn format_duration(nanoseconds: f64) -> String {
    if nanoseconds == 0.0 {
        return "0".to_owned();
    }
    let units = [(1e9, "s"), (1e6, "ms"), (1e3, "µs")];
    let (scale, unit) = units
        .into_iter()
        .find(|(scale, _)| nanoseconds.abs() >= scale * 0.9995)
        .unwrap_or((1.0, "ns"));
    format!("{} {unit}", format_three_digits(nanoseconds / scale))
}

pub fn format_bytes(count: u64) -> String {
    match [(1 << 30, "GiB"), (1 << 20, "MiB"), (1 << 10, "KiB")]
        .into_iter()
        .find(|&(scale, _)| count >= scale)
    {
        Some((scale, unit)) => {
            format!("{} {unit}", format_three_digits(count as f64 / scale as f64))
        }
        None => format!("{count} B"),
    }
}

pub fn format_three_digits(value: f64) -> String {
    let decimals = [9.995, 99.95].into_iter().filter(|&limit| value.abs() < limit).count();
    format!("{value:.decimals$}")
}

/// `1,234,567`.
pub fn format_count(value: u64) -> String {
    let digits = value.to_string();
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}

/// `1 call`, `2,000 calls`.
pub fn format_count_with_noun(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", format_count(value), if value == 1 { "" } else { "s" })
}

pub fn to_seconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e9
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_adapt_and_round_up_into_the_next() {
        let formatted = [0.0, 12.34, 999_700.0, 1.25e9, 4.2e12].map(format_duration);
        assert_eq!(formatted, ["0", "12.3 ns", "1.00 ms", "1.25 s", "4200 s"]);
        assert_eq!(
            [format_count(999), format_count(1_234_567), format_bytes(1536)],
            ["999", "1,234,567", "1.50 KiB"]
        );
    }
}
