//! The end of a process image, and the gmon.out that comes with it. The profile needs neither.

use super::process::ProcessState;
use super::thread::CurrentThread;
use crate::collect::{Recording, unwind};
use crate::modules::LoaderLock;
use crate::profile_file::{MappedFile, gmon_out};
use callmon_format::diagnostics::DiagnosticCode;
use callmon_format::records::Key;
use callmon_sys::log::{self, ErrorText};
use callmon_sys::signals::SignalsBlocked;
use callmon_sys::text::TextBuffer;
use callmon_sys::{environment, process};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exit,
    /// `_exit`, after which glibc writes no gmon.out either.
    ImmediateExit,
    Exec,
}

/// Other threads may continue to run, and what they record still reaches the profile.
pub fn finish_process(thread: &CurrentThread<'_>, ending: Ending) {
    let (process, blocked) = (thread.process, thread.blocked);
    let Recording { profile, triggers, .. } = thread.state.recording;
    if !process.is_own() {
        return;
    }
    thread.flush_samples();
    if profile.has_faulted.load(SeqCst) {
        profile.add_diagnostic(blocked, DiagnosticCode::StorageFault, "");
    }
    if ending == Ending::Exit {
        if profile.paths.run.is_some()
            && triggers.as_ref().is_some_and(|it| !it.was_entered.load(Relaxed))
        {
            match profile.paths.has_launcher {
                true => {
                    _ = profile.add_diagnostic(blocked, DiagnosticCode::StartAtNeverEntered, "")
                }
                false => profile.add_warning(blocked, DiagnosticCode::StartAtNeverEntered),
            }
        }
        write_gmon(process, blocked);
    } else {
        process.sessions.lock(blocked).update_all_times(blocked);
    }
    profile.process.exited.set(if ending == Ending::Exec { 2 } else { 1 });
    profile.with_file(blocked, MappedFile::truncate_to_contents);
}

/// As in glibc, the last process to exit leaves its gmon.out. So a child need not write one while
/// its parent, which will, is still running.
fn will_parent_write_gmon(process: &ProcessState) -> bool {
    let has_calls = |parent: &ProcessState| {
        parent.get_recording().is_some_and(|it| it.has_hook_calls.load(Relaxed))
    };
    process
        .parent
        .is_some_and(|parent| has_calls(parent) && parent.pid == process::get_parent_pid())
}

pub fn write_gmon(process: &ProcessState, blocked: &SignalsBlocked) {
    let Some(recording) = process.get_recording() else { return };
    let (mut sessions, paths) = (process.sessions.lock(blocked), recording.profile.paths);
    sessions.update_all_times(blocked);
    if !recording.has_hook_calls.load(Relaxed)
        || sessions.automatic.is_none()
        || !paths.is_gmon_enabled
    {
        return;
    }
    drop(sessions);
    let entry_point = environment::get_auxiliary_value(libc::AT_ENTRY);
    let executable = recording.modules.find(blocked, entry_point, LoaderLock::Allowed);
    let mut is_own_hook = |key: &Key| {
        executable.is_none_or(|module| {
            let [hook, function] = [key.location, key.function]
                .map(|at| module.object.bias.wrapping_add(at.address() as usize));
            unwind::may_be_within(&module.object, hook, function)
        })
    };
    let mut write =
        |path: &TextBuffer| gmon_out::write(recording.profile, blocked, path, &mut is_own_hook);
    let pid = process.pid.unwrap_or(0);
    let prefixed_path = paths.gmon_prefix.clone().map(|prefix| prefix.with(b".").with_display(pid));
    if prefixed_path.is_some_and(|path| write(&path).is_ok()) || will_parent_write_gmon(process) {
        return;
    }
    let path = paths.initial_directory.join(b"gmon.out");
    if let Err(error) = write(&path) {
        log::print_storage_warning(format_args!(
            "cannot write {path}: {}; `callmon export --to gmon` creates it from the run",
            ErrorText(error)
        ));
    }
}
