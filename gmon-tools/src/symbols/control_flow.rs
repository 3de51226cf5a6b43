//! Resolves the branches in machine code to functions, across modules.

use crate::elf::binaries::Binary;
use crate::elf::branches::{Branch, BranchKind, Operand};
use crate::elf::call_sites::CallSites;
use crate::elf::code::MachineCode;
use crate::elf::linkage::{Export, SlotValue};
use crate::elf::symbol_names::{PLT_SUFFIX, split_clone_suffix};
use crate::elf::symbol_table::{Symbol, SymbolTable, UNNAMED_STUB, is_stub};
use crate::model::*;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

const ENTRY_HOOKS: [&str; 6] = [
    "mcount",
    "_mcount",
    "__fentry__",
    "__gnu_mcount_nc",
    "__cyg_profile_func_enter",
    "__cyg_profile_func_enter_bare",
];

pub(super) struct ModuleCode<'a> {
    symbols: &'a SymbolTable,
    code: MachineCode<'a>,
    call_sites: CallSites<'a>,
    /// The `.cold` parts of a function and of its clones, by the index of their owner.
    cold_parts: FxHashMap<usize, Vec<&'a Symbol>>,
}

fn is_cold_part(symbol: &Symbol) -> bool {
    symbol.name.trim_end_matches(|it: char| it == '.' || it.is_ascii_digit()).ends_with(".cold")
}

/// A range-extension or interworking stub that the linker inserted.
fn is_veneer(name: &str) -> bool {
    name.starts_with("__")
        && (["_veneer", "_from_thumb", "_from_arm"].iter().any(|it| name.ends_with(it))
            || name.contains("Thunk_"))
}

impl<'a> ModuleCode<'a> {
    pub fn new(
        symbols: &'a SymbolTable,
        binary: &'a Binary,
        debug_file: Option<&'a Binary>,
    ) -> Option<Self> {
        let debug_elf = debug_file.map(Binary::parse_elf);
        let call_sites = CallSites::new(debug_elf.as_ref().unwrap_or(&binary.parse_elf()));
        let code = MachineCode::new(binary.parse_elf(), debug_elf.as_ref())?;
        let mut cold_parts = FxHashMap::<_, Vec<_>>::default();
        for symbol in symbols.symbols.iter().filter(|symbol| is_cold_part(symbol)) {
            cold_parts.entry(symbol.owner).or_default().push(symbol);
        }
        Some(Self { symbols, code, call_sites, cold_parts })
    }

    fn find_symbol(&self, address: u64) -> Option<&'a Symbol> {
        Some(&self.symbols.symbols[self.symbols.find(address)?])
    }

    /// The symbol at `address`, or for a `.cold` part the function or clone that it was split from.
    fn find_function(&self, address: u64) -> Option<&'a Symbol> {
        let symbol = self.find_symbol(address)?;
        if !is_cold_part(symbol) {
            return Some(symbol);
        }
        let name = symbol.name.rsplit_once(".cold")?.0;
        if split_clone_suffix(name).1.is_empty() {
            return Some(&self.symbols.symbols[symbol.owner]);
        }
        let mut clones = self.symbols.symbols.iter().filter(|it| it.owner == symbol.owner);
        clones.find(|clone| clone.name == name).or(Some(symbol))
    }

    fn decode_function(&self, function: &'a Symbol) -> Vec<Branch> {
        let cold_parts = self.cold_parts.get(&function.owner).into_iter().flatten().copied();
        let own_parts =
            cold_parts.filter(|part| self.find_function(part.address) == Some(function));
        let parts = own_parts.filter(|&part| part != function).chain([function]);
        parts.flat_map(|part| self.code.decode_branches(part.address..part.end)).collect()
    }

    fn is_entry_hook(&self, operand: Operand) -> bool {
        let name = match operand {
            Operand::Address(address) => self.find_symbol(address).map(|it| it.name.as_str()),
            Operand::Slot(slot) => match self.code.read_slot(slot) {
                Some(SlotValue::Symbol(name)) => Some(name),
                Some(SlotValue::Address(address)) => {
                    return self.is_entry_hook(Operand::Address(address));
                }
                None => None,
            },
            Operand::Register => None,
        };
        // The runtime's archive defines each hook as an alias of a `callmon_hook_` symbol.
        name.is_some_and(|name| {
            ENTRY_HOOKS.contains(&name.trim_end_matches(PLT_SUFFIX))
                || name.starts_with("callmon_hook_")
        })
    }
}

pub(super) struct ProgramCode<'a> {
    /// `None` where the binary is unavailable.
    modules: Table<ModuleId, Option<ModuleCode<'a>>>,
    exits: RefCell<FxHashMap<CodeAddress, Rc<FunctionExits>>>,
}

impl<'a> ProgramCode<'a> {
    pub fn new(modules: Table<ModuleId, Option<ModuleCode<'a>>>) -> Self {
        Self { modules, exits: RefCell::default() }
    }

    fn resolve_import(&self, symbol: &str) -> Target {
        let mut target = Target::default();
        for (id, module) in self.modules.entries() {
            for export in module.iter().flat_map(|module| module.code.find_exports(symbol)) {
                match *export {
                    Export::Function(address) => target.functions.push((id, address)),
                    Export::Ifunc => target.indirection = Indirection::Ifunc(id),
                }
            }
        }
        target
    }

    /// Returns `None` if `operand` is a fixed address at which no function starts.
    fn resolve_operand(&self, id: ModuleId, operand: Operand) -> Option<Target> {
        let module = self.modules[id].as_ref()?;
        let address = match operand {
            Operand::Address(address) => address,
            Operand::Slot(slot) => match module.code.read_slot(slot) {
                Some(SlotValue::Symbol(name)) => return Some(self.resolve_import(name)),
                Some(SlotValue::Address(address)) => address,
                None => return Some(Target::POINTER),
            },
            Operand::Register => return Some(Target::POINTER),
        };
        let symbol = module.find_symbol(address)?;
        let mut target = match symbol.name.strip_suffix(PLT_SUFFIX) {
            Some(import) => self.resolve_import(import),
            None if symbol.name == UNNAMED_STUB => {
                Target { indirection: Indirection::Ifunc(id), ..Target::default() }
            }
            None if is_veneer(&symbol.name) => return Some(Target::POINTER),
            None if symbol.address == address && !is_cold_part(symbol) => Target::default(),
            None => return None,
        };
        target.functions.push((id, symbol.address));
        Some(target)
    }

    fn decode_exits(&self, (id, address): CodeAddress) -> Option<FunctionExits> {
        let module = self.modules[id].as_ref()?;
        let function = module.find_symbol(address).filter(|it| !is_stub(&it.name))?;
        let mut exits = FunctionExits::default();
        for Branch { address, end, kind } in module.decode_function(function) {
            match kind {
                BranchKind::Return => exits.has_return = true,
                BranchKind::Call(operand) => {
                    exits.has_hook = exits.has_hook || module.is_entry_hook(operand)
                }
                // A branch within the function.
                BranchKind::Jump(Operand::Address(destination))
                    if (function.address..function.end).contains(&destination) => {}
                BranchKind::Jump(Operand::Register)
                    if module.find_symbol(address).is_some_and(|part| {
                        module.call_sites.excludes_tail_call(part.address, end)
                    }) => {}
                BranchKind::Jump(operand) => {
                    let target = self.resolve_operand(id, operand);
                    exits
                        .tail_jumps
                        .extend(target.map(|target| TailJump { site: (id, end - 1), target }));
                }
            }
        }
        Some(exits)
    }

    fn merge_call_targets(&self, (id, address): CodeAddress) -> Option<Target> {
        let module = self.modules[id].as_ref()?;
        let mut merged = Target::POINTER;
        for branch in module.decode_function(module.find_function(address)?) {
            if let BranchKind::Call(operand) = branch.kind {
                merged
                    .functions
                    .extend(self.resolve_operand(id, operand).unwrap_or_default().functions);
            }
        }
        Some(merged)
    }
}

impl ControlFlow for ProgramCode<'_> {
    fn find_function(&self, (id, address): CodeAddress) -> Option<CodeAddress> {
        Some((id, self.modules[id].as_ref()?.find_function(address)?.address))
    }

    fn find_call_target(&self, (id, address): CodeAddress) -> Option<Target> {
        let module = self.modules[id].as_ref()?;
        module.code.decode_calls_before(address.checked_add(1)?).find_map(|operand| {
            if module.is_entry_hook(operand) {
                self.merge_call_targets((id, address))
            } else {
                self.resolve_operand(id, operand)
            }
        })
    }

    fn find_exits(&self, function: CodeAddress) -> Rc<FunctionExits> {
        let decode = || Rc::new(self.decode_exits(function).unwrap_or_default());
        self.exits.borrow_mut().entry(function).or_insert_with(decode).clone()
    }

    fn is_address_taken(&self, (id, address): CodeAddress) -> bool {
        self.modules[id].as_ref().is_none_or(|module| module.code.is_address_taken(address))
    }
}
