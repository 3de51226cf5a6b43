//! Walks the chunks of a profile file. It accepts arbitrary bytes.

use crate::records::{CHUNK_ALIGNMENT, ChunkHeader, Key};
use zerocopy::FromBytes;

#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    pub header: ChunkHeader,
    /// The records that the chunk has counted.
    pub body: &'a [u8],
}

/// The chunks that are ready, in order. Stops early at one that is corrupt.
pub struct Chunks<'a> {
    rest: &'a [u8],
}

impl<'a> Chunks<'a> {
    /// `file` runs from the header to `Header::end`.
    pub fn new(file: &'a [u8]) -> Self {
        Self::starting_at(file, CHUNK_ALIGNMENT)
    }

    /// Starts with the chunk at `offset`.
    pub fn starting_at(file: &'a [u8], offset: usize) -> Self {
        Self { rest: file.get(offset..).unwrap_or_default() }
    }

    /// After the walk, the bytes that were not understood.
    pub fn count_unread_bytes(&self) -> usize {
        self.rest.len()
    }
}

impl<'a> Iterator for Chunks<'a> {
    type Item = Chunk<'a>;

    fn next(&mut self) -> Option<Chunk<'a>> {
        loop {
            let (header, _) = ChunkHeader::read_from_prefix(self.rest).ok()?;
            let size =
                Some(header.size as usize).filter(|size| size.is_multiple_of(CHUNK_ALIGNMENT))?;
            let (chunk, rest) = self.rest.split_at_checked(size)?;
            let used = (header.count as usize).checked_mul(header.record_size as usize)?;
            let body = chunk.get(size_of::<ChunkHeader>()..)?.get(..used)?;
            self.rest = rest;
            if header.kind != 0 {
                return Some(Chunk { header, body });
            }
        }
    }
}

impl<'a> Chunk<'a> {
    /// The chunk's only record, and the text after it.
    pub fn read_record<T: FromBytes>(&self) -> Option<(T, &'a [u8])> {
        T::read_from_prefix(self.body).ok()
    }

    pub fn read_records<T: FromBytes>(&self) -> impl Iterator<Item = (T, &'a [u8])> + use<'a, T> {
        let records = self.body.chunks_exact((self.header.record_size as usize).max(1));
        records.map_while(|record| T::read_from_prefix(record).ok())
    }

    pub fn read_entries(&self) -> impl Iterator<Item = Entry<'a>> + use<'a> {
        self.read_records().map(|(key, values)| Entry { key, values })
    }
}

#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub key: Key,
    values: &'a [u8],
}

impl Entry<'_> {
    /// 0 for a value that the entry does not have.
    pub fn get_value(&self, index: usize) -> u64 {
        let bytes = self.values.get(index * 8..).and_then(<[u8]>::first_chunk);
        bytes.map_or(0, |bytes| u64::from_le_bytes(*bytes))
    }
}

/// The text before the first zero byte.
pub fn truncate_at_nul(bytes: &[u8]) -> &[u8] {
    bytes.split(|&byte| byte == 0).next().unwrap_or_default()
}
