//! Migrates the sentences that version 1 files store to typed diagnostics.

use crate::model::Diagnostic::{self, *};
use callmon_format::diagnostics::DiagnosticCode;

/// The start of each sentence without parameters. These are frozen with the format.
const PREFIXES: &[(&str, Diagnostic)] = &[
    ("the summed profiles did not all", EventSetsDiffer),
    ("processes were summed, and so were", ProcessesAggregated),
    ("builds of one path were summed", BuildsMerged),
    ("the timelines of summed processes were", TimelinesDropped),
    ("counts fell between the two readings,", CountsDecreased),
    ("min, max and stack are those", ExtremesCoverWholeRun),
    ("stacks and total times are an", StacksEstimated),
    ("converted from a trace of addresses,", ConvertedFromPcTrace),
    ("a cycle is shown as a", CyclesAsNanoseconds),
    ("the gmon.out has no histogram, so", GmonWithoutHistogram),
    ("basic-block counts are left out; `callmon", GmonBlockCountsOmitted),
    ("LD_PROFILE counts only the calls that", GmonCountsPltOnly),
    ("stacks deeper than 1024 frames are", StacksTruncated),
    ("the stacks reached their memory cap", StackMemoryExhausted),
    ("calls under [paths not kept] are", CallsWithoutPaths),
    ("some waiting stacks could not be", OffCpuStacksIncomplete),
    ("threads waited on too many stacks;", OffCpuStackLimit),
    ("waiting was not observed on other", OffCpuOnOtherHost),
    ("--wall observes sampled mode only; choose", OffCpuNeedsSampledMode),
    ("no exit hook was called", NoExitHooks),
];

const RUNTIME_PREFIXES: &[(&str, DiagnosticCode)] = &[
    ("this machine has no invariant cycle counter", DiagnosticCode::NoInvariantCycleCounter),
    ("waiting time is observed from outside", DiagnosticCode::WallNeedsLauncher),
    ("the --start-at function was never entered", DiagnosticCode::StartAtNeverEntered),
    ("functions with only an entry hook", DiagnosticCode::EntryHooksOnly),
];

pub fn migrate_note(note: String) -> Diagnostic {
    let get_subject = |separator| note.split_once(separator).map(|(path, _)| path.to_owned());
    if let Some((_, diagnostic)) = PREFIXES.iter().find(|(prefix, _)| note.starts_with(prefix)) {
        diagnostic.clone()
    } else if let Some((_, code)) =
        RUNTIME_PREFIXES.iter().find(|(prefix, _)| note.starts_with(prefix))
    {
        Diagnostic::from_runtime(*code, "")
    } else if let Some(error) = note.strip_prefix("a process recorded no events: ") {
        Diagnostic::from_runtime(DiagnosticCode::EventsUnavailable, error)
    } else if let Some(cause) = note.strip_prefix("waiting could not be observed in a process: ") {
        OffCpuUnobservable { cause: cause.to_owned() }
    } else if let Some(path) = get_subject(" is missing or has been rebuilt, so") {
        BinaryMissing { path }
    } else if let Some(path) = get_subject(" is stripped, so") {
        BinaryStripped { path }
    } else if let Some(path) = get_subject(" is damaged, so") {
        FileCorrupt { path }
    } else {
        Text(note)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn known_sentences_become_variants_and_others_stay_text() {
        let aggregated = "processes were summed, and so were threads of one name; `callmon merge`";
        assert_eq!(migrate_note(aggregated.into()), ProcessesAggregated);
        let corrupt = "a b is damaged, so this is only a part of it";
        assert_eq!(migrate_note(corrupt.into()), FileCorrupt { path: "a b".into() });
        assert!(migrate_note("functions with only an entry hook are".into()).advises_exit_hooks());
        assert_eq!(migrate_note("other".into()), Text("other".into()));
    }
}
