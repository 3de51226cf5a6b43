//! The kernel's list of this process's mappings.

use crate::files::File;
use core::ops::Range;

/// Returns the first result that `visit` gives for a mapping's addresses and path.
pub fn find_map<T>(mut visit: impl FnMut(Range<usize>, &[u8]) -> Option<T>) -> Option<T> {
    let maps = File::open(c"/proc/self/maps").ok()?;
    let (mut buffer, mut partial_length) = ([0; 8192], 0);
    loop {
        let read_length =
            maps.read(&mut buffer[partial_length..]).ok().filter(|&count| count > 0)?;
        let end = partial_length + read_length;
        let mut lines = buffer[..end].split(|&byte| byte == b'\n');
        partial_length = lines.next_back()?.len();
        let result = lines.filter_map(parse_line).find_map(|(range, path)| visit(range, path));
        if result.is_some() {
            return result;
        }
        buffer.copy_within(end - partial_length..end, 0);
    }
}

fn parse_line(line: &[u8]) -> Option<(Range<usize>, &[u8])> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let parse_hex = |digits| usize::from_str_radix(digits, 16).ok();
    Some((parse_hex(start)?..parse_hex(end)?, fields.nth(4).unwrap_or_default().trim_ascii_start()))
}
