//! The CRC-32 that a page may carry, which is that of gzip.

const POLYNOMIAL: u32 = 0xedb8_8320;
const STEP: usize = 16;

/// The remainder of each byte, with so many zero bytes after it.
static REMAINDERS: [[u32; 256]; STEP] = {
    let (mut tables, mut byte) = ([[0; 256]; STEP], 0);
    while byte < 256 {
        let (mut remainder, mut bit) = (byte as u32, 0);
        while bit < 8 * STEP {
            remainder = (remainder >> 1) ^ ((remainder & 1) * POLYNOMIAL);
            tables[bit / 8][byte] = remainder;
            bit += 1;
        }
        byte += 1;
    }
    tables
};

pub fn crc32(bytes: &[u8]) -> u32 {
    let (blocks, rest) = bytes.as_chunks::<STEP>();
    let crc = blocks.iter().fold(u32::MAX, |crc, &block| {
        let block = (u128::from_le_bytes(block) ^ u128::from(crc)).to_be_bytes();
        block.iter().zip(&REMAINDERS).fold(0, |sum, (&byte, table)| sum ^ table[usize::from(byte)])
    });
    !rest.iter().fold(crc, |crc, &byte| crc >> 8 ^ REMAINDERS[0][usize::from(crc as u8 ^ byte)])
}
