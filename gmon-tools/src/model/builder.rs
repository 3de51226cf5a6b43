//! Builds profiles with deduplicated functions, locations and stacks.

use super::*;
use rustc_hash::FxHashMap;
use std::hash::Hash;

/// A table that gives equal rows the same id.
#[derive(Debug)]
pub struct Interner<I, T> {
    table: Table<I, T>,
    ids: FxHashMap<T, I>,
}

impl<I, T> Default for Interner<I, T> {
    fn default() -> Self {
        Self { table: Table::default(), ids: FxHashMap::default() }
    }
}

impl<I: Id, T: Clone + Eq + Hash> Interner<I, T> {
    pub fn with_capacity(rows: usize) -> Self {
        let ids = FxHashMap::with_capacity_and_hasher(rows, Default::default());
        Self { table: Table::default(), ids }
    }

    pub fn intern(&mut self, row: T) -> I {
        *self.ids.entry(row).or_insert_with_key(|row| self.table.push(row.clone()))
    }

    pub fn as_table(&self) -> &Table<I, T> {
        &self.table
    }

    pub fn into_table(self) -> Table<I, T> {
        self.table
    }
}

/// `data.stacks` is replaced by `stacks` at the end.
#[derive(Debug, Default)]
pub struct ProfileBuilder {
    pub metadata: Metadata,
    pub modules: Interner<ModuleId, Module>,
    pub functions: Interner<FunctionId, Function>,
    pub locations: Interner<LocationId, Location>,
    pub stacks: Interner<StackId, StackNode>,
    pub data: Measurements,
}

impl ProfileBuilder {
    /// Returns the location that represents the whole `function`.
    pub fn intern_function_location(&mut self, function: Function) -> LocationId {
        let (address, source) = (function.address, function.source.clone());
        let function = self.functions.intern(function);
        self.locations.intern(Location { function, address, source })
    }

    pub fn finish(self) -> Profile {
        Profile {
            metadata: self.metadata,
            modules: self.modules.into_table(),
            functions: self.functions.into_table(),
            locations: self.locations.into_table(),
            data: Measurements { stacks: self.stacks.into_table(), ..self.data },
        }
    }
}

/// Synthetic profiles, for tests with exact numbers.
#[cfg(test)]
impl ProfileBuilder {
    pub fn intern_thread(&mut self, name: &str) -> ThreadId {
        if self.data.processes.is_empty() {
            self.data.processes.push(Process { exited: true, ..Process::default() });
        }
        let known = self.data.threads.entries().find(|(_, thread)| thread.name == name);
        known.map(|(id, _)| id).unwrap_or_else(|| {
            let (process, name) = (ProcessId(0), name.to_owned());
            self.data.threads.push(Thread {
                process,
                tid: 1,
                name,
                count: 1,
                cpu_ns: 0,
                elapsed_ns: 0,
            })
        })
    }

    pub fn intern_named_location(&mut self, name: &str) -> LocationId {
        self.intern_function_location(Function::from_name(name, FunctionKind::Code))
    }

    /// Adds one sample per millisecond to a stack such as `main;work`.
    pub fn with_time(mut self, thread: &str, stack: &str, milliseconds: u64) -> Self {
        let thread = self.intern_thread(thread);
        let stack = stack.split(';').fold(None, |parent, name| {
            let location = self.intern_named_location(name);
            Some(self.stacks.intern(StackNode { parent, location }))
        });
        let cost = StackSample::new(thread, stack.unwrap(), milliseconds * 1_000_000);
        self.data.costs.push(StackSample { samples: milliseconds, ..cost });
        self
    }

    pub fn with_calls(mut self, thread: &str, caller: &str, callee: &str, calls: u64) -> Self {
        let thread = self.intern_thread(thread);
        let (caller, callee) =
            (Some(self.intern_named_location(caller)), self.intern_named_location(callee));
        self.data.arcs.push(CallArc::new(thread, caller, callee, calls));
        self
    }
}
