//! Escapes, truncates and styles user-supplied text for a terminal.

use std::borrow::Cow;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The output's capabilities. The default is for a file or a pipe.
#[derive(Clone, Copy, Debug, Default)]
pub struct Terminal {
    pub width: Option<usize>,
    pub has_colour: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TextStyle {
    #[default]
    Plain,
    Bold,
    Dim,
    Warning,
    Highlight,
}

impl Terminal {
    pub fn apply_style<'a>(&self, text_style: TextStyle, text: &'a str) -> Cow<'a, str> {
        let code = match text_style {
            _ if !self.has_colour => return text.into(),
            TextStyle::Plain => return text.into(),
            TextStyle::Bold => 1,
            TextStyle::Dim => 2,
            TextStyle::Highlight => 31,
            TextStyle::Warning => 33,
        };
        format!("\x1b[{code}m{text}\x1b[0m").into()
    }
}

/// Escapes control characters, bidirectional overrides and noncharacters.
pub fn escape_control_chars(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control()
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    text.chars()
        .map(|c| if is_unsafe(c) { c.escape_default().to_string() } else { c.to_string() })
        .collect()
}

pub fn truncate_to_width(text: &str, width: usize) -> Cow<'_, str> {
    if text.width() <= width {
        return text.into();
    }
    let mut used_width = 0;
    let fits = |c: &char| {
        used_width += c.width().unwrap_or(0);
        used_width < width
    };
    text.chars().take_while(fits).chain(['…']).collect()
}

/// A command line that can be pasted into a shell.
pub fn format_command_line(arguments: &[String]) -> String {
    let quoted = shlex::Quoter::new().allow_nul(true).join(arguments.iter().map(String::as_str));
    escape_control_chars(&quoted.unwrap_or_default()).into_owned()
}
