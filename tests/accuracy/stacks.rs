//! Sampled stacks are complete or marked, and both unwinders agree on them.

use super::compile_plugin_host;
use crate::harness::assert_note;
use crate::harness::program::TestProgram;
use std::collections::BTreeSet;

/// Returns the distinct folded stacks that contain `function`, up to that frame.
fn collect_stacks(program: &TestProgram, options: &[&str], function: &str) -> BTreeSet<String> {
    let folded = program.sandbox.run_callmon(&[&["flame", "run", "--folded"], options].concat());
    let callers = folded.lines().filter_map(|line| Some(line.split_once(function)?.0));
    callers.map(|callers| format!("{callers}{function}")).collect()
}

#[test]
fn the_on_cpu_and_off_cpu_unwinders_agree() {
    for flags in ["-pg", "-fomit-frame-pointer"] {
        let program = TestProgram::compile("accuracy/stacks.c", flags, "");
        program.record("all_chains", "--wall");
        let [on_cpu, off_cpu] = ["--only=running", "--only=waiting"]
            .map(|option| collect_stacks(&program, &[option], "spin_and_sleep"));
        assert_eq!(on_cpu, off_cpu, "{flags}");
        assert_eq!(on_cpu.len(), 5, "{flags}: {on_cpu:#?}");
        assert!(on_cpu.contains("main;all_chains;realign_stack;use_alloca;spin_and_sleep"));
    }
}

#[test]
fn a_stack_that_cannot_be_unwound_is_marked() {
    let program = TestProgram::compile("accuracy/stacks.c", "-pg", "");
    program.record("missing_table", "");
    let stacks = Vec::from_iter(collect_stacks(&program, &[], "spin_and_sleep"));
    assert_eq!(stacks, ["[truncated];call_without_unwind_table;spin_and_sleep"]);
    assert_note(&program.read_flat_report(), "could not be unwound");
}

/// Moves the program header table of an ELF64 image to its end, as patchelf and BOLT do.
fn move_program_headers(image: &mut Vec<u8>) {
    const E_PHOFF: std::ops::Range<usize> = 32..40;
    const E_PHNUM: usize = 56;
    const ENTRY_SIZE: usize = 56;
    let offset = usize::from_le_bytes(image[E_PHOFF].try_into().unwrap());
    let table = offset..offset + usize::from(image[E_PHNUM]) * ENTRY_SIZE;
    let new_offset = image.len().next_multiple_of(8);
    image.resize(new_offset, 0);
    image.extend_from_within(table.clone());
    image[table].fill(0);
    image[E_PHOFF].copy_from_slice(&new_offset.to_le_bytes());
}

#[test]
fn stacks_continue_through_a_library_with_moved_program_headers() {
    for flags in ["-pg", "-fomit-frame-pointer"] {
        let program = compile_plugin_host("-pg", flags);
        let path = program.sandbox.get_path("plugin.so");
        let mut image = std::fs::read(&path).unwrap();
        move_program_headers(&mut image);
        std::fs::write(path, image).unwrap();
        program.record("lazy", "");
        let stacks = Vec::from_iter(collect_stacks(&program, &[], "spin_in_plugin"));
        assert_eq!(stacks, ["main;lazy;call_plugin;run_plugin;spin_in_plugin"], "{flags}");
    }
}
