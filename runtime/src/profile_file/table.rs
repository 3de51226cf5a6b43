//! One thread's entries of one kind: appended to the profile, and indexed in private memory.

use super::records::SharedU64;
use super::{Chunk, Owner, ProfileFile};
use callmon_format::records::{Key, kind, path};
use callmon_sys::signals::SignalsBlocked;
use callmon_sys::vec::ArenaVec;
use callmon_sys::{arch, compute_hash};
use core::ptr::NonNull;

/// An entry, by the address of its first value. Its key lies just before that.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
pub struct Entry(NonNull<SharedU64>);

// SAFETY: its key is immutable, and its values are atomics.
unsafe impl Send for Entry {}

impl Entry {
    /// # Safety
    /// `address` is that of an entry's first value. The key and every value that is accessed
    /// stay valid for as long as the entry is used.
    #[inline(always)]
    pub unsafe fn from_address(address: usize) -> Option<Self> {
        NonNull::new(address as *mut SharedU64).map(Self)
    }

    /// # Safety
    /// The records of `chunk` are entries.
    pub(super) unsafe fn list_in_chunk(chunk: Chunk) -> impl Iterator<Item = Self> {
        let records = (0..chunk.count()).filter_map(move |index| chunk.get_record(index));
        // SAFETY: the caller's guarantee.
        records.map(|record| Self(unsafe { record.add(size_of::<Key>()) }.cast()))
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        self.0.as_ptr() as usize
    }

    #[inline(always)]
    pub fn key(self) -> &'static Key {
        // SAFETY: see `from_address`; a key never changes.
        unsafe { self.0.cast::<Key>().sub(1).as_ref() }
    }

    /// `index` is one of the format's constants for the entry's kind, here and below.
    #[inline(always)]
    pub fn get_value(self, index: usize) -> &'static SharedU64 {
        // SAFETY: see `from_address`.
        unsafe { self.0.add(index).as_ref() }
    }

    #[inline(always)]
    pub fn get(self, index: usize) -> u64 {
        self.get_value(index).get()
    }

    #[inline(always)]
    pub fn set(self, index: usize, value: u64) {
        self.get_value(index).set(value)
    }

    #[inline(always)]
    pub fn add(self, index: usize, amount: u64) {
        self.get_value(index).add(amount)
    }

    #[inline(always)]
    pub fn count_call(self) {
        // SAFETY: see `from_address`.
        unsafe { arch::increment(self.0.as_ptr().cast()) }
    }
}

const MIN_CHUNK_ENTRIES: usize = 4;
const MAX_CHUNK_ENTRIES: usize = 1024;
const MIN_INDEX_SLOTS: usize = 64;

pub struct Table {
    pub kind: u32,
    owner: Owner,
    value_count: usize,
    last_chunk: Option<Chunk>,
    entries: ArenaVec<Entry>,
    index: ArenaVec<IndexSlot>,
}

/// With the hash beside the id, neither a probe nor growth has to visit the entries.
#[derive(Clone, Copy, zerocopy::FromZeros)]
struct IndexSlot {
    hash: u32,
    /// 0 for a free slot.
    id: u32,
}

/// How a value behaves when entries are cleared or merged.
#[derive(PartialEq, Eq)]
enum Aggregation {
    Sum,
    Min,
    Max,
    /// A maximum that describes the code, so it survives a clear.
    LastingMax,
    /// Runtime state that survives a clear, and is not merged.
    LastingState,
    /// State of an open call, which is not merged.
    State,
}

fn hash_key(key: &Key) -> u32 {
    compute_hash((key.parent, key.location, key.caller)) as u32
}

impl Table {
    pub fn new(kind: u32) -> Self {
        let (entries, index) = (ArenaVec::new(), ArenaVec::new());
        let owner = Owner { session: 0, number: 0 };
        Self { kind, owner, value_count: 0, last_chunk: None, entries, index }
    }

    /// Leaves the old entries in the profile, and starts those of another thread record.
    pub fn restart(&mut self, owner: Owner, value_count: usize) {
        if !self.entries.is_empty() {
            self.entries.clear();
            self.index.fill(IndexSlot { hash: 0, id: 0 });
        }
        (self.owner, self.value_count, self.last_chunk) = (owner, value_count, None);
    }

    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    pub fn contains(&self, entry: Entry) -> bool {
        self.entries.get((entry.key().id as usize).wrapping_sub(1)) == Some(&entry)
    }

    /// At least half of the slots are free, so a search ends soon.
    fn list_probe_slots(&self, hash: u32) -> impl Iterator<Item = usize> + use<> {
        let slot_count = self.index.len();
        (0..slot_count).map(move |step| (hash as usize).wrapping_add(step) & (slot_count - 1))
    }

    pub fn find(&self, key: &Key) -> Option<Entry> {
        let hash = hash_key(key);
        (self.list_probe_slots(hash).map(|slot| self.index[slot]))
            .take_while(|slot| slot.id != 0)
            .filter(|slot| slot.hash == hash)
            .map(|slot| self.entries[slot.id as usize - 1])
            .find(|entry| Key { id: key.id, ..*entry.key() } == *key)
    }

    fn insert_into_index(&mut self, new: IndexSlot) {
        if let Some(slot) = self.list_probe_slots(new.hash).find(|&slot| self.index[slot].id == 0) {
            self.index[slot] = new;
        }
    }

    /// Returns `None` if the profile or the memory is full.
    pub fn find_or_add(
        &mut self,
        profile: &ProfileFile,
        blocked: &SignalsBlocked,
        key: &Key,
    ) -> Option<Entry> {
        self.find(key).or_else(|| self.add(profile, blocked, key))
    }

    fn add(&mut self, profile: &ProfileFile, blocked: &SignalsBlocked, key: &Key) -> Option<Entry> {
        let id = u32::try_from(self.entries.len() + 1).ok()?;
        self.entries.reserve_one()?;
        if self.entries.len() >= self.index.len() / 2 {
            let larger = ArenaVec::zeroed((self.index.len() * 2).max(MIN_INDEX_SLOTS))?;
            let old = core::mem::replace(&mut self.index, larger);
            old.iter().filter(|slot| slot.id != 0).for_each(|&slot| self.insert_into_index(slot));
        }
        let chunk =
            self.last_chunk.filter(|chunk| chunk.count() < chunk.capacity()).or_else(|| {
                let record_count =
                    (self.entries.len() / 2).clamp(MIN_CHUNK_ENTRIES, MAX_CHUNK_ENTRIES);
                let record_size = size_of::<Key>() + 8 * self.value_count;
                profile.allocate_chunk(blocked, self.kind, self.owner, record_size, record_count)
            })?;
        let record = chunk.get_record(chunk.count())?.cast::<Key>();
        // SAFETY: the record is unpublished, and holds a key and the values.
        let entry = unsafe {
            record.write(Key { id, ..*key });
            Entry(record.add(1).cast())
        };
        self.reset(entry);
        chunk.publish(chunk.count() + 1);
        self.last_chunk = Some(chunk);
        self.insert_into_index(IndexSlot { hash: hash_key(key), id });
        self.entries.push(entry).map(|()| entry)
    }

    fn list_values(&self) -> impl Iterator<Item = (usize, Aggregation)> {
        (0..self.value_count).map(|index| match (self.kind, index) {
            (kind::PATHS, path::MIN) => (index, Aggregation::Min),
            (kind::PATHS, path::MAX) => (index, Aggregation::Max),
            (kind::PATHS, path::STACK_BYTES) => (index, Aggregation::LastingMax),
            (kind::PATHS, path::EXIT_OFFSET | path::SUMMARY) => (index, Aggregation::LastingState),
            (kind::PATHS, path::OPENED_AT) => (index, Aggregation::State),
            _ => (index, Aggregation::Sum),
        })
    }

    pub fn has_measurements(&self, entry: Entry) -> bool {
        use Aggregation::*;
        self.list_values()
            .any(|(index, how)| matches!(how, Sum | Max | State) && entry.get(index) != 0)
    }

    /// Discards the entry's measurements.
    pub fn reset(&self, entry: Entry) {
        for (index, aggregation) in self.list_values() {
            match aggregation {
                Aggregation::Min => entry.set(index, i64::MAX as u64),
                Aggregation::LastingMax | Aggregation::LastingState => {}
                _ => entry.set(index, 0),
            }
        }
    }

    /// Merges the measurements of `source` into `target`, except for the first value.
    pub fn merge_values(&self, source: Entry, target: Entry) {
        for (index, aggregation) in self.list_values().skip(1) {
            let (from, to) = (source.get(index) as i64, target.get(index) as i64);
            let merged = match aggregation {
                Aggregation::Sum => from.wrapping_add(to),
                Aggregation::Min => from.min(to),
                Aggregation::Max | Aggregation::LastingMax => from.max(to),
                Aggregation::LastingState | Aggregation::State => to,
            };
            target.set(index, merged as u64);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use callmon_format::records::Location;

    fn create_table(kind: u32, value_count: usize) -> (ProfileFile, Table) {
        let mut table = Table::new(kind);
        table.restart(Owner::session(1), value_count);
        (ProfileFile::create_in_memory(), table)
    }

    fn build_key(number: u64) -> Key {
        Key {
            location: Location::new(1, number),
            caller: Location::new(1, number % 7),
            ..Key::default()
        }
    }

    #[test]
    fn entries_keep_their_addresses_and_ids_as_the_table_grows() {
        let ((profile, mut table), blocked) =
            (create_table(kind::ARCS, 1), SignalsBlocked::block_all());
        let mut find_or_add =
            |number| table.find_or_add(&profile, &blocked, &build_key(number)).unwrap();
        let entries = Vec::from_iter((0..5000).map(&mut find_or_add));
        assert!((0..5000).all(|number| find_or_add(number) == entries[number as usize]));
        assert!(entries.iter().zip(1..).all(|(entry, id)| entry.key().id == id));
        assert!(table.find(&Key { function: Location::new(1, 1), ..build_key(0) }).is_none());
        table.restart(Owner::session(2), 1);
        assert!(table.find(&build_key(0)).is_none() && !table.contains(entries[0]));
    }

    #[test]
    fn paths_merge_by_sum_minimum_and_maximum() {
        let (profile, mut table) = create_table(kind::PATHS, path::EVENTS);
        let blocked = SignalsBlocked::block_all();
        let indices = [path::CALLS, path::TOTAL, path::MIN, path::MAX, path::EXIT_OFFSET];
        let [source, target] = [[2, 30, 10, 20, 8], [1, 15, 15, 15, 16]].map(|values| {
            let entry = table.find_or_add(&profile, &blocked, &build_key(values[0])).unwrap();
            assert!(!table.has_measurements(entry));
            indices.into_iter().zip(values).for_each(|(index, value)| entry.set(index, value));
            entry
        });
        table.merge_values(source, target);
        assert_eq!(indices.map(|index| target.get(index)), [1, 45, 10, 20, 16]);
        table.reset(source);
        assert_eq!(indices.map(|index| source.get(index)), [0, 0, i64::MAX as u64, 0, 8]);
    }
}
