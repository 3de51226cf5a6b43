//! A run of records of one kind.

use super::records::{ChunkHeaderRecord, SharedU64};
use callmon_format::records::{CHUNK_ALIGNMENT, ChunkHeader};
use callmon_sys::vec::ArenaVec;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::{Acquire, Release};

const HEADER_BYTES: usize = size_of::<ChunkHeader>();

/// What a chunk belongs to.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Owner {
    /// 0 for a chunk that all sessions share.
    pub session: u32,
    /// The number of the module, region, session or thread record.
    pub number: u32,
}

impl Owner {
    pub fn shared(number: u32) -> Self {
        Self { session: 0, number }
    }

    pub fn session(number: u32) -> Self {
        Self { session: number, number }
    }
}

/// The sizes are private copies, since another process can truncate the file.
#[derive(Clone, Copy)]
pub struct Chunk {
    pub(super) start: NonNull<u8>,
    pub(super) size: u32,
    pub(super) record_size: u32,
    pub(super) kind: u32,
    pub(super) owner: Owner,
}

// SAFETY: its memory is accessed through atomics, or before the records are published.
unsafe impl Send for Chunk {}

impl Chunk {
    pub(super) fn compute_size(record_size: usize, record_count: usize) -> Option<u32> {
        let size = record_size.checked_mul(record_count)?.checked_add(HEADER_BYTES)?;
        size.checked_next_multiple_of(CHUNK_ALIGNMENT)?.try_into().ok()
    }

    fn get_header(self) -> &'static ChunkHeaderRecord {
        // SAFETY: a chunk starts with its header, and outlives every thread that refers to it.
        unsafe { self.start.cast().as_ref() }
    }

    /// Makes the chunk visible to readers.
    pub(super) fn write_header(self, process_number: u32) {
        let header = self.get_header();
        header.size.set(self.size);
        header.record_size.set(self.record_size);
        header.process.set(process_number);
        header.owner.set(self.owner.number);
        header.kind.0.store(self.kind, Release);
    }

    pub fn capacity(self) -> usize {
        (self.size as usize - HEADER_BYTES) / self.record_size.max(1) as usize
    }

    pub fn count(self) -> usize {
        (self.get_header().count.0.load(Acquire) as usize).min(self.capacity())
    }

    /// The record is zero until it is written. Returns `None` past the capacity.
    pub fn get_record(self, index: usize) -> Option<NonNull<u8>> {
        let offset = HEADER_BYTES + index * self.record_size as usize;
        // SAFETY: the record lies inside the chunk.
        (index < self.capacity()).then(|| unsafe { self.start.add(offset) })
    }

    /// Makes the first `count` records visible to readers.
    pub fn publish(self, count: usize) {
        self.get_header().count.0.store(count as u32, Release);
    }

    /// Appends a copy in the file's format, without the unused capacity.
    pub(super) fn append_snapshot(self, words: &mut ArenaVec<u64>) -> Option<()> {
        let (count, record_size) = (self.count(), self.record_size);
        let size = Self::compute_size(record_size as usize, count)?;
        let (kind, owner, count) = (self.kind, self.owner.number, count as u32);
        let header = ChunkHeader { size, kind, record_size, count, process: 0, owner, reserved: 0 };
        let header_words: [u64; HEADER_BYTES / 8] = zerocopy::transmute!(header);
        // SAFETY: `size` is at most the chunk's.
        let source: &[SharedU64] =
            unsafe { core::slice::from_raw_parts(self.start.as_ptr().cast(), size as usize / 8) };
        let body = source[header_words.len()..].iter().map(SharedU64::get);
        header_words.into_iter().chain(body).try_for_each(|word| words.push(word))
    }
}
