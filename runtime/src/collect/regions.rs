//! Named regions: their names in the profile, and the ones that each thread has open.

use crate::profile_file::{Owner, ProfileFile, Table};
use crate::state::tls::HookTls;
use callmon_format::records::{Key, Location, kind};
use callmon_sys::compute_hash;
use callmon_sys::lock::Lock;
use callmon_sys::signals::SignalsBlocked;
use core::cell::Cell;
use core::sync::atomic::{Ordering::SeqCst, compiler_fence};

/// Deeper regions are counted and timed, but samples do not show them.
pub const MAX_OPEN_REGIONS: usize = 64;
const MAX_NAME_BYTES: usize = 4096;

/// Numbers the regions of a process by the hashes of their names.
pub struct RegionNames(Lock<Table>);

impl RegionNames {
    pub fn new() -> Self {
        Self(Lock::new(Table::new(kind::REGION_HASHES)))
    }

    pub fn locate(&self, profile: &ProfileFile, blocked: &SignalsBlocked, name: &[u8]) -> Location {
        let mut hashes = self.0.lock(blocked);
        let key = Key { location: Location(compute_hash(name)), ..Key::default() };
        let entry = hashes.find(&key).or_else(|| {
            let entry = hashes.find_or_add(profile, blocked, &key)?;
            let (owner, name) =
                (Owner::shared(entry.key().id), &name[..name.len().min(MAX_NAME_BYTES)]);
            profile.add_record(blocked, kind::REGION, owner, (), name).map(|()| entry)
        });
        entry.map_or(Location::UNKNOWN, |entry| {
            Location::new(Location::REGIONS, entry.key().id.into())
        })
    }
}

/// A thread's open regions by depth, with the stack pointers at which they began. One that began
/// while nothing was recorded has `Location::NONE`.
pub struct OpenRegions([(Cell<Location>, Cell<usize>); MAX_OPEN_REGIONS]);

impl OpenRegions {
    pub const fn new() -> Self {
        Self([const { (Cell::new(Location::NONE), Cell::new(0)) }; _])
    }

    pub fn clear(&self) {
        (0..MAX_OPEN_REGIONS).for_each(|index| self.close(index));
    }

    pub fn close(&self, index: usize) {
        self.0.get(index).inspect(|(location, _)| location.set(Location::NONE));
    }

    /// Gives the region that has just begun its location.
    pub fn set_innermost(&self, location: Location, sp: usize) {
        if let Some(slot) = self.0.get(HookTls::get().region_depth.get().wrapping_sub(1)) {
            slot.1.set(sp);
            compiler_fence(SeqCst);
            slot.0.set(location);
        }
    }

    /// Each region's depth from 1, location and stack pointer, outermost first.
    pub fn list(&self) -> impl DoubleEndedIterator<Item = (usize, Location, usize)> {
        let open = self.0.iter().take(HookTls::get().region_depth.get()).enumerate();
        open.map(|(index, (location, sp))| (index + 1, location.get(), sp.get()))
            .filter(|(_, location, _)| *location != Location::NONE)
    }

    /// Saves the calling thread's regions in `from`, and restores those in `to`.
    pub fn switch(&self, from: &SavedRegions, to: &SavedRegions) {
        for ((current, from), to) in self.0.iter().zip(&from.regions.0).zip(&to.regions.0) {
            from.0.set(current.0.replace(to.0.get()));
            from.1.set(current.1.replace(to.1.get()));
        }
        from.depth.set(HookTls::get().region_depth.replace(to.depth.get()));
    }
}

/// The regions of a cooperative thread that is not running. All zeros is a valid value.
pub struct SavedRegions {
    regions: OpenRegions,
    depth: Cell<usize>,
}

impl SavedRegions {
    pub const fn new() -> Self {
        Self { regions: OpenRegions::new(), depth: Cell::new(0) }
    }
}
