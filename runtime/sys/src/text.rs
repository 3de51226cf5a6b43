//! Paths and messages, built on the stack.

use arrayvec::ArrayVec;
use core::ffi::CStr;
use core::fmt::{self, Write};

/// NUL-terminated bytes. One that has overflowed is too long for any system call.
#[derive(Clone, Default)]
pub struct TextBuffer(ArrayVec<u8, { libc::PATH_MAX as usize + 1 }>);

impl TextBuffer {
    pub fn new(bytes: &[u8]) -> Self {
        Self::default().with(bytes)
    }

    pub fn from_display(value: impl fmt::Display) -> Self {
        Self::default().with_display(value)
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.0.pop();
        let max_length = self.0.remaining_capacity() - 1;
        self.0.extend(bytes.iter().copied().take(max_length).chain([0]));
    }

    pub fn with(mut self, bytes: &[u8]) -> Self {
        self.push(bytes);
        self
    }

    pub fn with_display(mut self, value: impl fmt::Display) -> Self {
        let _ = write!(self, "{value}");
        self
    }

    /// `path` if it is absolute, or else `path` relative to this directory.
    pub fn join(&self, path: &[u8]) -> Self {
        if path.starts_with(b"/") { Self::new(path) } else { self.clone().with(b"/").with(path) }
    }

    /// The directory of an absolute path.
    pub fn get_parent(&self) -> Self {
        let slash_index = self.as_bytes().iter().rposition(|&byte| byte == b'/');
        Self::new(&self.as_bytes()[..slash_index.map_or(0, |index| index + 1)])
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.split_last().map_or(&[], |(_, bytes)| bytes)
    }

    pub fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }
}

impl Write for TextBuffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

impl fmt::Display for TextBuffer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_bytes().escape_ascii().fmt(out)
    }
}
