//! The index of the call graph: three columns, filled downwards.

use super::{Listing, escape_control_chars, format_node_number};
use std::io::{self, Write};

impl Listing<'_> {
    pub(super) fn write_index(&self, out: &mut impl Write) -> io::Result<()> {
        let (nodes, symbols) = (&self.graph.nodes, self.symbols);
        let mut entries: Vec<_> =
            (0..symbols.len()).filter(|&s| self.is_listed(&nodes[s])).collect();
        entries.sort_by_key(|&symbol| &symbols[symbol].name);
        entries.extend(symbols.len()..nodes.len());

        writeln!(out, "Index by function name\n")?;
        let (rows, column_width) = (entries.len().div_ceil(3), (self.options.width - 1) / 3);
        for row in 0..rows {
            // The spaces around the numbers do not count towards the columns.
            let mut used = 0;
            for (column, &entry) in entries[row..].iter().step_by(rows).enumerate() {
                let (number, name) =
                    (format_node_number(&nodes[entry]), self.format_index_name(entry));
                let name = escape_control_chars(&name);
                if self.options.traditional {
                    write!(out, "{number:>6.6} {name:<19.19}")?;
                    continue;
                }
                let padding = (column * column_width + 5).saturating_sub(used + number.len());
                write!(out, "{} {number} {name}", " ".repeat(padding))?;
                used += padding + number.len() + name.len();
            }
            writeln!(out)?;
        }
        Ok(())
    }

    fn format_index_name(&self, entry: usize) -> String {
        let Some(symbol) = self.symbols.get(entry) else {
            return format!("<cycle {}>", self.get_cycle_number(entry));
        };
        match &symbol.source {
            _ if self.options.traditional => symbol.name.clone(),
            Some(source) if symbol.is_static && !self.options.by_line => {
                let file = symbol.unit_file.as_deref().unwrap_or(&source.file);
                format!("{} ({})", self.get_display_name(entry), self.format_file_name(file))
            }
            _ => self.get_display_name(entry).to_owned(),
        }
    }
}
