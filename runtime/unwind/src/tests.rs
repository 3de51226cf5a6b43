//! Runs each decoder on encoded tables and instructions.

use crate::dwarf::{Fde, RegisterState, Vendor};
use crate::{Memory, ModuleMap, Rule, UNCHANGED, UNDEFINED, aarch64, arm};
use core::ops::Range;
use zerocopy::IntoBytes;

/// One loadable segment, with an unwind table at `table_offsets`.
struct TestModule {
    bytes: &'static [u8],
    table_offsets: Option<Range<usize>>,
}

impl TestModule {
    fn new(words: &[u32], table_offsets: Option<Range<usize>>) -> Self {
        Self { bytes: words.to_vec().leak().as_bytes(), table_offsets }
    }

    fn get_address(&self, offset: usize) -> usize {
        self.bytes.as_ptr() as usize + offset
    }
}

impl ModuleMap for TestModule {
    fn list_segments(&self, _: u32) -> impl Iterator<Item = Range<usize>> {
        self.table_offsets
            .iter()
            .map(|table| self.get_address(table.start)..self.get_address(table.end))
    }

    fn find_loaded_segment(&self, address: usize) -> Option<&'static [u8]> {
        (self.get_address(0)..self.get_address(self.bytes.len()))
            .contains(&address)
            .then_some(self.bytes)
    }
}

/// Words from address 0.
struct TestMemory<'a>(&'a [usize]);

impl Memory for TestMemory<'_> {
    fn read_word(&mut self, address: usize) -> Option<usize> {
        self.0.get(address / size_of::<usize>()).copied()
    }
}

/// An x86-64 function at offset 0x100. Its FDE precedes the header's `eh_frame_ptr`, as can happen
/// in a rewritten binary that has two `.eh_frame` sections.
fn build_dwarf_module(instructions: [u8; 7]) -> TestModule {
    let word = u32::from_le_bytes;
    let [a, b, c, d, e, f, g] = instructions;
    // "zR" with pc-relative pointers; CFA = rsp + 8; return address at CFA - 8.
    let cie = [
        20,
        0,
        word(*b"\x01zR\0"),
        word([1, 0x78, 16, 1]),
        word([0x1b, 0x0c, 7, 8]),
        word([0x90, 1, 0, 0]),
    ];
    let fde = [20, 28, 0x100 - 32, 0x10, word([0, a, b, c]), word([d, e, f, g])];
    let header = [word([1, 0x1b, 3, 0x3b]), 16, 1, 0x100 - 48, -24i32 as u32, 0];
    TestModule::new(&[cie, fde, header].concat(), Some(48..68))
}

#[test]
fn dwarf_rules_follow_the_prologue() {
    // After one byte, `push rbp`: CFA = rsp + 16, with rbp at CFA - 16.
    let module = build_dwarf_module([0x41, 0x0e, 16, 0x86, 2, 0, 0]);
    let start = module.get_address(0x100);
    for (pc, expected) in
        [(start, Rule::new(7, 8, [-8, UNCHANGED])), (start + 1, Rule::new(7, 16, [-8, -16]))]
    {
        let rule = Fde::find(&module, pc, Vendor::Default).unwrap().build_rule(pc, [16, 6]);
        assert_eq!(rule, expected.with_function_start(start, pc));
    }
    assert!(Fde::find(&module, start + 0x10, Vendor::Default).is_none());
}

#[test]
fn dwarf_marks_the_outermost_frame() {
    let module = build_dwarf_module([0x07, 16, 0, 0, 0, 0, 0]);
    let pc = module.get_address(0x100);
    assert_eq!(
        Fde::find(&module, pc, Vendor::Default).unwrap().build_rule(pc, [16]).saved_at,
        [UNDEFINED]
    );
}

#[test]
fn dwarf_evaluates_a_cfa_expression() {
    // CFA = *(rbp + 8), as in a frame that realigns the stack.
    let module = build_dwarf_module([0x0f, 3, 0x76, 8, 0x06, 0, 0]);
    let pc = module.get_address(0x100);
    let fde = Fde::find(&module, pc, Vendor::Default).unwrap();
    assert!(fde.build_rule(pc, [16]).is_complex());
    let state = RegisterState { values: &[0; 17], stack_pointer: 7, pc_register: None };
    let mut caller = [0; 17];
    fde.apply_row(pc, &state, &mut caller, &mut TestMemory(&[0, 32, 0, 0x1234])).unwrap();
    assert_eq!((caller[7], caller[16]), (32, 0x1234));
}

#[test]
fn aarch64_prologue_gives_the_frame_record() {
    // stp x29, x30, [sp, #-32]!; mov x29, sp
    let code = [0xa9be_7bfd, 0x9100_03fd];
    let analyse = |pc| {
        let rule = Rule::new(31, 0, [UNCHANGED; 2]).with_function_start(0x100, pc);
        let rule = aarch64::analyse_prologue(rule, pc, |pc| code.get((pc - 0x100) / 4).copied());
        (rule.base, rule.frame_size, rule.saved_at)
    };
    assert_eq!(analyse(0x104), (31, 32, [UNCHANGED; 2]));
    assert_eq!(analyse(0x108), (29, 32, [-24, -32]));
}

#[test]
fn aarch64_epilogue_restores_the_caller() {
    // ldp x29, x30, [sp], #32; ret; bl .
    let code = [0xa8c2_7bfd, 0xd65f_03c0, 0x9400_0000];
    let (mut values, mut stack) = ([0; 32], TestMemory(&[0x70, 0x1234]));
    let read_instruction = |pc: usize| code.get(pc / 4).copied();
    aarch64::emulate_epilogue(0, &mut values, read_instruction, &mut stack).unwrap();
    assert_eq!(values[29..], [0x70, 0x1234, 32]);
    assert_eq!(aarch64::emulate_epilogue(8, &mut values, read_instruction, &mut stack), None);
}

#[test]
fn arm_exidx_and_instruction_scan_agree() {
    // push {r4, lr}; sub sp, #8; bl .; add sp, #8; pop {r4, pc}
    let code = [0xe92d_4010, 0xe24d_d008, 0xebff_fffe, 0xe28d_d008, 0xe8bd_8010];
    // vsp += 8; pop {r4, lr}; finish
    let index = [-20i32 as u32 & 0x7fff_ffff, 0x8001_a8b0];
    // The second module has no epilogue, so only its table can give the rule.
    let without_epilogue = [&code[..3], &[0xe7f0_00f0; 2], &index].concat();
    for module in [TestModule::new(&code, None), TestModule::new(&without_epilogue, Some(20..28))] {
        let (start, pc) = (module.get_address(0), module.get_address(12));
        let expected =
            Rule::new(13, 16, [-4, UNCHANGED, UNCHANGED]).with_function_start(start, pc - 1);
        assert_eq!(arm::find_rule(&module, pc, false, false), Some(expected));
    }
}

#[test]
fn thumb_scan_handles_an_interrupted_epilogue() {
    // add sp, #8; pop {r7, pc}
    let module = TestModule::new(&[0xbd80_b002, 0], None);
    for (offset, frame_size) in [(0, 16), (2, 8)] {
        let rule = arm::find_rule(&module, module.get_address(offset), true, true);
        assert_eq!(rule, Some(Rule::new(13, frame_size, [-4, UNCHANGED, -8])));
    }
}
