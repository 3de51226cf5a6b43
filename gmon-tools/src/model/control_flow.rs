//! The calls and tail jumps in a program's machine code.

use super::ModuleId;
use std::rc::Rc;

/// A link-time address within a module.
pub type CodeAddress = (ModuleId, u64);

/// The functions that a call or a jump can enter.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Target {
    /// Entry addresses. An import has its PLT stub and each definition of its symbol.
    pub functions: Vec<CodeAddress>,
    pub indirection: Indirection,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Indirection {
    #[default]
    None,
    /// An ifunc, whose resolver selects a function of this module.
    Ifunc(ModuleId),
    /// Any function whose address is taken.
    Pointer,
}

impl Target {
    pub const POINTER: Self = Self { functions: Vec::new(), indirection: Indirection::Pointer };
}

#[derive(Clone, Debug, PartialEq)]
pub struct TailJump {
    /// An address inside the jump instruction.
    pub site: CodeAddress,
    pub target: Target,
}

/// How control leaves a function, including its `.cold` part.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FunctionExits {
    pub tail_jumps: Vec<TailJump>,
    pub has_return: bool,
    /// Whether it calls an entry hook, so that a function without a count did not run.
    pub has_hook: bool,
}

/// Decodes machine code on demand. A function is identified by its entry address.
pub trait ControlFlow {
    fn find_function(&self, address: CodeAddress) -> Option<CodeAddress>;

    /// The target of the call instruction whose last byte is at `site`.
    ///
    /// A timed path without a call site has its caller's hook call as `site`. The result is then
    /// the union of that function's calls.
    fn find_call_target(&self, site: CodeAddress) -> Option<Target>;

    fn find_exits(&self, function: CodeAddress) -> Rc<FunctionExits>;

    /// False only if no pointer to `function` can exist.
    fn is_address_taken(&self, function: CodeAddress) -> bool;
}
