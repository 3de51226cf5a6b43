//! Redaction of program arguments in output files.

use crate::model::Profile;

#[derive(clap::Args, Clone, Copy)]
pub struct Sharing {
    /// Include the program's arguments, which can hold secrets, in the written file
    #[arg(long)]
    with_arguments: bool,
}

impl Sharing {
    pub fn redact(self, mut profile: Profile) -> Profile {
        if !self.with_arguments {
            profile.data.processes.iter_mut().for_each(|process| process.command.truncate(1));
        }
        profile
    }
}
