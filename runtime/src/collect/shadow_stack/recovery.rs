//! Compares the shadow stack with the real one, by unwinding until they share a frame.
//!
//! Shadow frames above that one were left without their exit hooks. Real frames above it that
//! belong to instrumented functions are to be reopened. That one rule serves exceptions,
//! `longjmp`, fibers, forks and pauses.

use crate::collect::instrumented_functions::InstrumentedFunctions;
use crate::collect::unwind;
use crate::state::hook_context::{HookContext, HookKind};
use crate::state::shadow_frames::Frame;
use arrayvec::ArrayVec;
use callmon_format::settings::MAX_FRAMES;
use callmon_sys::arch;

/// How a call relates to the top frame of the shadow stack.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CallKind {
    /// The return address is in the top frame's function.
    Direct,
    /// The call came through uninstrumented code, or its caller is unknown.
    Indirect,
    /// The callee was inlined, so the return address belongs to its inline parent.
    Inlined,
}

/// Innermost first.
pub type MissingFrames = ArrayVec<HookContext, MAX_FRAMES>;

pub struct CommonFrame {
    /// The frame that is to be the top.
    pub frame: &'static Frame,
    /// Present if no frame is shared: the base of the real stack, which may be another fiber's.
    pub stack_base: Option<usize>,
    pub is_in_handler: bool,
    pub call_kind: CallKind,
}

pub struct Search<'a> {
    pub top: &'static Frame,
    pub hook: &'a HookContext,
    pub is_entry: bool,
    pub functions: &'a InstrumentedFunctions,
    /// Real frames above this stack pointer are not recorded.
    pub max_sp: usize,
}

/// An inlined call shares the return address and the stack frame of the call below it.
fn is_inlined(frame: &Frame) -> bool {
    frame
        .previous
        .is_some_and(|below| below.return_address == frame.return_address && below.sp == frame.sp)
}

impl Search<'_> {
    pub fn find_common_frame(
        &self,
        real_frames: impl Iterator<Item = unwind::Frame>,
        missing: &mut MissingFrames,
    ) -> CommonFrame {
        let Self { top, hook, is_entry, functions, max_sp } = *self;
        let (mut cursor, mut stack_base) = (top, hook.sp);
        let mut result = CommonFrame {
            frame: top,
            stack_base: None,
            is_in_handler: false,
            call_kind: CallKind::Indirect,
        };
        for (depth, real) in real_frames.enumerate() {
            if depth == MAX_FRAMES || (depth == 0 && (real.function == 0 || real.caller_sp == 0)) {
                missing.clear();
                let frame = self.include_regions(self.find_by_address());
                return CommonFrame {
                    frame,
                    stack_base: None,
                    is_in_handler: false,
                    call_kind: CallKind::Indirect,
                };
            }
            // A hook that a signal interrupted is in the middle of changing the stack.
            if result.is_in_handler && real.is_runtime {
                return result;
            }
            if real.sp > max_sp {
                break;
            }
            result.is_in_handler |= real.is_signal;
            stack_base = real.sp.max(real.caller_sp);
            if !real.is_signal {
                cursor =
                    cursor.list_to_root().find(|frame| frame.sp.get() >= real.sp).unwrap_or(cursor);
            }
            // The shadow frames within the real one: a function, and those inlined into it.
            let mut group = (cursor.list_to_root())
                .take_while(|frame| !real.is_signal && frame.sp.get() < real.caller_sp)
                .filter(|frame| {
                    !frame.is_region() && frame.return_address.get() == real.return_address
                });
            let (found, is_caller) = match hook.kind {
                HookKind::Cyg if is_entry && depth == 0 => self.find_inline_parent(&real, group),
                HookKind::Fentry if is_entry && depth == 0 => (None, false),
                _ => (group.next(), true),
            };
            if depth == 0 && is_caller {
                result.call_kind = CallKind::Inlined;
            }
            if let Some(frame) = found {
                if depth == 1 && result.call_kind != CallKind::Inlined && !is_inlined(frame) {
                    result.call_kind = CallKind::Direct;
                }
                return CommonFrame { frame: self.include_regions(frame), ..result };
            }
            if !is_caller {
                functions.insert(real.function, hook);
            } else if let Some(entry) = functions
                .find(real.function)
                .filter(|_| !result.is_in_handler && real.caller_sp != 0)
            {
                missing.push(HookContext {
                    return_address: real.return_address,
                    sp: real.caller_sp - 1,
                    ..entry
                });
            }
        }
        let root = top.list_to_root().last().unwrap_or(top);
        CommonFrame { frame: self.include_regions(root), stack_base: Some(stack_base), ..result }
    }

    /// The topmost of the regions that lie directly above `function`, or else `function`.
    fn include_regions(&self, function: &'static Frame) -> &'static Frame {
        let above = self.top.list_to_root().take_while(|&frame| frame != function);
        above
            .fold(None, |first, frame| frame.is_region().then(|| first.unwrap_or(frame)))
            .unwrap_or(function)
    }

    /// The open frame into which the entering function was inlined, and whether it was.
    fn find_inline_parent(
        &self,
        real: &unwind::Frame,
        group: impl Iterator<Item = &'static Frame> + Clone,
    ) -> (Option<&'static Frame>, bool) {
        let hook = self.hook;
        let is_own_code = unwind::is_entry_of(arch::get_code_address(hook.function), real.function);
        // An earlier call through this very hook is stale, with all above it.
        let stale = group
            .clone()
            .filter(|frame| frame.hook_return_address.get() == hook.hook_return_address)
            .last();
        let mut rest = group
            .skip_while(|&frame| stale.is_some_and(|stale| frame != stale))
            .skip(stale.iter().count());
        let parent = match is_own_code {
            true => rest
                .clone()
                .next()
                .filter(|_| rest.any(|frame| frame.exit_key.get() == hook.function)),
            false => rest.next(),
        };
        let is_other_function = |entry: HookContext| entry.function != hook.function;
        (
            parent,
            parent.is_some()
                || (!is_own_code
                    && self.functions.find(real.function).is_some_and(is_other_function)),
        )
    }

    /// Without unwind tables, a frame counts as gone once the stack has shrunk past it.
    fn find_by_address(&self) -> &'static Frame {
        let min_sp =
            self.hook.sp + usize::from(self.is_entry && self.hook.kind == HookKind::Fentry);
        self.top
            .list_to_root()
            .find(|frame| !frame.is_region() && frame.sp.get() >= min_sp)
            .unwrap_or(self.top)
    }
}

#[cfg(test)]
mod tests {
    use super::super::DetachedNode;
    use super::*;
    use callmon_format::records::Location;

    /// Function `n` starts at `n * 0x1000`, and its caller's call returns to `n * 0x1000 - 1`.
    fn build_hook(function: usize, sp: usize) -> HookContext {
        let (return_address, hook_return_address) = (function * 0x1000 - 1, function * 0x1000 + 5);
        HookContext {
            function: 0,
            return_address,
            hook_return_address,
            sp,
            fp: 0,
            kind: HookKind::Fentry,
        }
    }

    /// `calls` are (function, stack pointer), outermost first, here and below.
    fn build_shadow_stack(calls: &[(usize, usize)]) -> &'static Frame {
        let node = DetachedNode::allocate(0).unwrap();
        calls.iter().fold(
            Box::leak(Box::new(Frame::new(None, node))),
            |previous, &(function, sp)| {
                let frame = Box::leak(Box::new(Frame::new(Some(previous), node)));
                frame.sp.set(sp);
                frame.return_address.set(build_hook(function, sp).return_address);
                frame
            },
        )
    }

    /// Enters the last of `real`. Returns the common frame's stack pointer, the stack base, the
    /// call's kind and the functions to reopen.
    fn search(
        shadow: &[(usize, usize)],
        real: &[(usize, usize)],
    ) -> (usize, Option<usize>, CallKind, Vec<usize>) {
        let functions = InstrumentedFunctions::default();
        (1..=5)
            .for_each(|function| _ = functions.insert(function * 0x1000, &build_hook(function, 0)));
        let frames = real.iter().rev().map(|&(function, sp)| unwind::Frame {
            pc: function * 0x1000 + 4,
            location: Location::NONE,
            sp: sp - 0x40,
            caller_sp: sp + 8,
            return_address: build_hook(function, sp).return_address,
            function: function * 0x1000,
            is_signal: false,
            is_runtime: false,
            is_at_hook_call: false,
        });
        let (hook, mut missing) =
            (build_hook(real[real.len() - 1].0, real[real.len() - 1].1), MissingFrames::new());
        let search = Search {
            top: build_shadow_stack(shadow),
            hook: &hook,
            is_entry: true,
            functions: &functions,
            max_sp: usize::MAX,
        };
        let common = search.find_common_frame(frames, &mut missing);
        let reopened = missing.iter().map(|hook| hook.hook_return_address / 0x1000).collect();
        (common.frame.sp.get(), common.stack_base, common.call_kind, reopened)
    }

    #[test]
    fn frames_that_an_exception_left_are_above_the_common_frame() {
        let result = search(&[(1, 0x900), (2, 0x800), (3, 0x700)], &[(1, 0x900), (4, 0x800)]);
        assert_eq!(result, (0x900, None, CallKind::Direct, vec![]));
    }

    #[test]
    fn instrumented_frames_from_a_pause_are_reopened() {
        let result =
            search(&[(1, 0x900)], &[(1, 0x900), (2, 0x800), (9, 0x700), (3, 0x600), (4, 0x500)]);
        assert_eq!(result, (0x900, None, CallKind::Indirect, vec![3, 2]));
    }

    #[test]
    fn another_fiber_shares_only_the_root() {
        let result = search(&[(1, 0x900), (2, 0x800)], &[(3, 0x5900), (4, 0x5800)]);
        assert_eq!(result, (usize::MAX, Some(0x5908), CallKind::Indirect, vec![3]));
    }
}
