//! Copies one session to a profile file of its own, and measures a session's size.

use super::{Chunk, Entry, ProfileFile, binary_cache};
use crate::api_types::Sizes;
use callmon_format::chunks::Chunks;
use callmon_format::records::*;
use callmon_sys::files::{self, BufferedWriter, File};
use callmon_sys::signals::SignalsBlocked;
use callmon_sys::text::TextBuffer;
use callmon_sys::vec::ArenaVec;
use callmon_sys::{Errno, Result};
use core::mem::offset_of;
use zerocopy::IntoBytes;

/// Writes to the first of `path`, `path2`, `path3`... that does not exist.
pub fn write(
    profile: &ProfileFile,
    blocked: &SignalsBlocked,
    session: u32,
    path: &TextBuffer,
) -> Result<()> {
    let chunks = profile.list_chunks(blocked, Some(session)).ok_or(Errno::NOMEM)?;
    let (file, path) = create_numbered_file(path)?;
    write_chunks(&file, &chunks, &path.get_parent()).inspect_err(|_| files::remove(&path))
}

fn create_numbered_file(path: &TextBuffer) -> Result<(File, TextBuffer)> {
    let build_path =
        |number: u32| if number == 1 { path.clone() } else { path.clone().with_display(number) };
    // An exponential search keeps the thousandth dump as fast as the first.
    let exists = |number| files::exists(&build_path(number));
    let mut unused =
        (0..31).map(|power| 1 << power).find(|&number| !exists(number)).ok_or(Errno::EXIST)?;
    let mut used = unused / 2;
    while used + 1 < unused {
        let middle = used.midpoint(unused);
        *(if exists(middle) { &mut used } else { &mut unused }) = middle;
    }
    loop {
        match File::create(build_path(unused).as_c_str()) {
            Err(Errno::EXIST) => unused += 1,
            result => return Ok((result?, build_path(unused))),
        }
    }
}

fn write_chunks(file: &File, chunks: &[Chunk], directory: &TextBuffer) -> Result<()> {
    let (mut writer, mut snapshot) = (BufferedWriter::new(file), ArenaVec::new());
    let mut end = CHUNK_ALIGNMENT;
    writer.write(&[0; CHUNK_ALIGNMENT]);
    for chunk in chunks {
        snapshot.clear();
        chunk.append_snapshot(&mut snapshot).ok_or(Errno::NOMEM)?;
        let bytes = snapshot.as_mut_bytes();
        match chunk.kind {
            // The dump is complete, although its process continues.
            kind::PROCESS => bytes[size_of::<ChunkHeader>() + offset_of!(Process, exited)] = 1,
            kind::MODULE => cache_if_instrumented(bytes, directory),
            _ => {}
        }
        writer.write(bytes);
        end += bytes.len();
    }
    writer.finish()?;
    let (processes, end) = (1 | SEALED, end as u64);
    let header = Header { magic: MAGIC, version: VERSION, processes, end, lost_processes: 0 };
    file.write_at(header.as_bytes(), 0)
}

fn cache_if_instrumented(chunk: &[u8], directory: &TextBuffer) {
    let module =
        Chunks::starting_at(chunk, 0).next().and_then(|chunk| chunk.read_record::<Module>());
    if let Some((module, path)) = module.filter(|(module, _)| module.is_instrumented != 0) {
        // The dump is complete without the copy, for as long as the binary is unchanged.
        let _ = binary_cache::cache_binary(directory, &module, &TextBuffer::new(path));
    }
}

pub fn measure_sizes(
    profile: &ProfileFile,
    blocked: &SignalsBlocked,
    session: u32,
) -> Option<Sizes> {
    let mut chunks = profile.list_chunks(blocked, Some(session))?;
    let mut sizes = Sizes::default();
    for chunk in chunks.iter().filter(|chunk| (kind::ARCS..=kind::TRACE).contains(&chunk.kind)) {
        sizes.bytes += u64::from(chunk.size);
        sizes.entries += if chunk.kind == kind::TRACE { 0 } else { chunk.count() as u64 };
    }
    chunks.retain(|chunk| chunk.kind == kind::PATHS && chunk.count() > 0);
    // SAFETY: the records of a paths chunk are entries.
    let list_entries = |&chunk: &Chunk| unsafe { Entry::list_in_chunk(chunk) };
    let get_first_id = |chunk: &Chunk| list_entries(chunk).next().map(|entry| entry.key().id);
    chunks.sort_unstable_by_key(|chunk| (chunk.owner.number, get_first_id(chunk)));
    let mut depths = ArenaVec::new();
    for thread_chunks in chunks.chunk_by(|a, b| a.owner == b.owner) {
        depths.clear();
        for entry in thread_chunks.iter().flat_map(list_entries) {
            let parent_depth = depths.get((entry.key().parent as usize).wrapping_sub(1));
            let depth = parent_depth.map_or(1, |depth| depth + 1);
            sizes.depth = sizes.depth.max(depth);
            depths.push(depth)?;
        }
    }
    Some(sizes)
}
