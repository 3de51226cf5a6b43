//! Describes the running program for its profile.

use callmon_format::chunks::truncate_at_nul;
use callmon_format::rank::Rank;
use callmon_format::records::Process;
use callmon_sys::environment::{get_variable, parse};
use callmon_sys::text::TextBuffer;
use callmon_sys::{clock, files, process};
use zerocopy::FromZeros;

pub struct ProcessImage {
    pub record: Process,
    command: [u8; 4096],
    command_length: usize,
}

impl ProcessImage {
    pub fn read() -> Self {
        let mut record = Process::new_zeroed();
        record.pid = process::get_pid().unwrap_or(0);
        let rank = Rank::select(|name| parse(get_variable(name)?));
        record.rank = rank.and_then(|rank| rank.number.checked_add(1)).unwrap_or(0);
        record.started_unix_ns = clock::read_unix_ns();
        (record.started_ns, record.started_cycles) =
            clock::read_ns_and_cycles().unwrap_or_default();
        (record.latest_ns, record.latest_cycles) = (record.started_ns, record.started_cycles);
        if let Some(names) = process::get_system_names() {
            record
                .host
                .iter_mut()
                .zip(names.nodename().to_bytes())
                .for_each(|(to, from)| *to = *from);
        }
        let mut command = [0; _];
        let command_length =
            files::read_prefix(c"/proc/self/cmdline", &mut command).map_or(0, <[u8]>::len);
        Self { record, command, command_length }
    }

    /// The arguments, each NUL-terminated.
    pub fn get_command(&self) -> &[u8] {
        &self.command[..self.command_length]
    }

    /// `RUN/PROGRAM.HOST.rankN.PID`
    pub fn build_file_stem(&self, run: &TextBuffer) -> TextBuffer {
        let program = truncate_at_nul(self.get_command()).rsplit(|&byte| byte == b'/').next();
        let program = program.filter(|name| !name.is_empty()).unwrap_or(b"process");
        let sanitize =
            |&byte: &u8| if byte.is_ascii_alphanumeric() || byte == b'-' { byte } else { b'_' };
        let mut stem = run.clone().with(b"/");
        for part in [program, truncate_at_nul(&self.record.host)] {
            part.iter().take(64).for_each(|byte| stem.push(&[sanitize(byte)]));
            stem.push(b".");
        }
        if let Some(rank) = self.record.rank.checked_sub(1) {
            stem = stem.with_display(format_args!("rank{rank}."));
        }
        stem.with_display(self.record.pid)
    }
}
