//! Selects the builds of each hazard program. Every build runs in each mode, both preloaded and
//! linked, so the dimensions that remain are the hooks, the compiler and the optimisation level.

use super::cases::ALL_PROGRAMS;
use super::matrix::{Compiler, Hooks, Target};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Variant {
    pub compiler_index: usize,
    pub hooks: &'static Hooks,
    pub level: &'static str,
}

pub fn list_variants(compilers: &[Compiler]) -> Vec<Variant> {
    let mut variants = Vec::new();
    for (compiler_index, compiler) in compilers.iter().enumerate() {
        for hooks in compiler.hooks {
            variants.extend(["-O0", "-O2"].map(|level| Variant { compiler_index, hooks, level }));
        }
    }
    variants
}

/// Selects one variant for each kind of hooks. Consecutive programs get consecutive variants.
pub fn select_variants(compilers: &[Compiler], program_index: usize) -> Vec<Variant> {
    let mut variants = list_variants(compilers);
    variants.sort_by_key(|variant| variant.hooks.flags);
    let groups = variants.chunk_by(|left, right| left.hooks == right.hooks).enumerate();
    groups.map(|(group_index, group)| group[(program_index + group_index) % group.len()]).collect()
}

#[test]
fn each_program_covers_every_value_and_all_programs_cover_every_combination() {
    let compilers = Target::native().compilers;
    let selections =
        Vec::from_iter((0..ALL_PROGRAMS.len()).map(|index| select_variants(compilers, index)));
    for variant in list_variants(compilers) {
        assert!(selections.iter().any(|selection| selection.contains(&variant)), "{variant:?}");
        for selection in &selections {
            assert!(selection.iter().any(|it| it.compiler_index == variant.compiler_index));
            assert!(selection.iter().any(|it| it.hooks == variant.hooks));
            assert!(selection.iter().any(|it| it.level == variant.level));
        }
    }
}
