//! Checksums blocks on four threads, with a crate and with C.

unsafe extern "C" {
    fn fletcher(bytes: *const u8, length: usize) -> u32;
}

#[inline(never)]
fn checksum(block: &[u8]) -> u32 {
    // SAFETY: the pointer and the length are those of one slice.
    crc32fast::hash(block) ^ unsafe { fletcher(block.as_ptr(), block.len()) }
}

fn checksum_blocks(count: u32) -> u32 {
    (0..count).fold(0, |sum, block| sum.rotate_left(1) ^ checksum(&[block as u8; 4096]))
}

fn main() {
    let workers: Vec<_> = (0..4).map(|_| std::thread::spawn(|| checksum_blocks(2500))).collect();
    for worker in workers {
        println!("{:08x}", worker.join().unwrap());
    }
}

#[test]
fn the_order_of_bytes_matters() {
    assert_ne!(checksum(b"ab"), checksum(b"ba"));
}
