//! Rules out most cells from bit masks of their characters, without a branch for each byte.

use super::digits::SHORTEST;

const BLOCK: usize = 32;

/// One bit for each byte of the last two blocks. The newer block is in the high half.
#[derive(Default)]
struct Masks {
    digits: u64,
    letters: u64,
    capitals: u64,
    colons: u64,
}

impl Masks {
    fn push(&mut self, block: &[u8; BLOCK]) {
        let classes = block.map(|byte| {
            u8::from(byte.is_ascii_digit())
                | u8::from(byte.is_ascii_alphabetic()) << 1
                | u8::from(byte.is_ascii_uppercase()) << 2
                | u8::from(byte == b':') << 3
        });
        let masks = [&mut self.digits, &mut self.letters, &mut self.capitals, &mut self.colons];
        for (class, mask) in masks.into_iter().enumerate() {
            for bytes in classes.as_chunks().0 {
                // The product gathers the lowest bit of each byte in its highest byte.
                let bits = u64::from_le_bytes(*bytes) >> class & 0x0101_0101_0101_0101;
                *mask = *mask >> 8 | bits.wrapping_mul(0x0102_0408_1020_4080) & 0xff << 56;
            }
        }
    }

    /// Whether the start of an IBAN with letters in its account ends in the newer block.
    fn shows_an_iban(&self) -> bool {
        let pairs = |mask: u64| mask & mask << 1;
        let (digits, letters) = (pairs(self.digits), pairs(self.letters));
        let word_starts = !(self.digits | self.letters) << 2;
        let checked = digits & (letters & word_starts) << 2;
        let apart = digits & (pairs(self.capitals) & word_starts) << 3;
        let bank = letters & letters << 2;
        let glued = (digits & letters << 2) << 4 & bank;
        let spaced = (digits & letters << 2) << 5 & bank & !(self.digits | self.letters) << 4;
        (checked | apart | glued | spaced) >> BLOCK != 0
    }

    /// What ends a number: letters, and the colons of a time.
    fn ends(&self) -> u64 {
        self.letters | self.colons & !(self.digits << 1 & self.digits << 3 & self.digits << 4)
    }
}

/// False only if the cell has no checksummed number.
pub fn may_hold_a_number(cell: &[u8]) -> bool {
    let (mut masks, mut in_a_row) = (Masks::default(), 0);
    let (blocks, rest) = cell.as_chunks::<BLOCK>();
    let mut last = [0; BLOCK];
    last[..rest.len()].copy_from_slice(rest);
    for block in blocks.iter().chain((!rest.is_empty()).then_some(&last)) {
        masks.push(block);
        if masks.shows_an_iban() {
            return true;
        }
        let (mut digits, mut ends) = (masks.digits >> BLOCK, masks.ends() >> BLOCK);
        // Each turn counts the digits up to the next end, and skips to the digit after that.
        loop {
            let before_end = ends.wrapping_sub(1) & !ends;
            in_a_row += (digits & before_end).count_ones();
            if in_a_row as usize >= SHORTEST {
                return true;
            }
            if ends == 0 {
                break;
            }
            (in_a_row, digits) = (0, digits & !before_end);
            ends &= digits ^ digits.wrapping_neg();
        }
    }
    false
}
