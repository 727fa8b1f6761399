//! Copies some rows of a column.

/// A choice of rows: one bit for each, eight to a byte.
pub(super) struct Picked {
    masks: Vec<u8>,
    rows: usize,
}

impl Picked {
    /// The rows that do not have the column's commonest code.
    pub fn uncommon(column: &super::Coded) -> Self {
        Self { masks: masks(&column.codes, column.mode), rows: column.uncommon }
    }

    /// `codes` has the length of the column that the rows were chosen by.
    pub fn of(&self, codes: &[u16]) -> Vec<u16> {
        let mut picked = vec![0; self.rows + 8];
        #[cfg_attr(not(target_arch = "x86_64"), expect(unused_mut))]
        let (mut done, mut found) = (0, 0);
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
            let eights = codes.as_chunks().0;
            // SAFETY: the processor has those features.
            (done, found) =
                (eights.len() * 8, unsafe { shuffle(eights, &self.masks, &mut picked) });
        }
        for (row, &code) in codes.iter().enumerate().skip(done) {
            picked[found] = code;
            found += usize::from(self.masks[row / 8] >> (row % 8) & 1);
        }
        picked.truncate(found);
        picked
    }
}

#[multiversion::multiversion(targets("x86_64+avx2"))]
fn masks(codes: &[u16], mode: u16) -> Vec<u8> {
    let mut masks = Vec::with_capacity(codes.len() / 8 + 64);
    for block in codes.chunks(512) {
        let mut bytes = [0u8; 512];
        bytes.iter_mut().zip(block).for_each(|(byte, &code)| *byte = u8::from(code != mode));
        // The product gathers the low bit of each byte in its top byte.
        let gathered =
            |&eight| (u64::from_le_bytes(eight).wrapping_mul(0x0102_0408_1020_4080) >> 56) as u8;
        masks.extend(bytes.as_chunks().0.iter().map(gathered));
    }
    masks
}

/// Moves the chosen codes of each eight to their front. Returns how many there are.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2,popcnt")]
fn shuffle(eights: &[[u16; 8]], masks: &[u8], picked: &mut [u16]) -> usize {
    /// For each mask, the bytes of its codes in order.
    static ORDERS: [[u16; 8]; 256] = {
        let (mut orders, mut bit) = ([[0; 8]; 256], 0usize);
        while bit < 256 * 8 {
            let (mask, at) = (bit / 8, bit % 8);
            orders[mask][(mask % (1 << at)).count_ones() as usize] = 0x0100 + 0x0202 * at as u16;
            bit += 1;
        }
        orders
    };
    let mut found = 0;
    for (&eight, &mask) in eights.iter().zip(masks) {
        let (eight, order) = (bytemuck::cast(eight), bytemuck::cast(ORDERS[usize::from(mask)]));
        let front: [u16; 8] = bytemuck::cast(std::arch::x86_64::_mm_shuffle_epi8(eight, order));
        picked[found..found + 8].copy_from_slice(&front);
        found += mask.count_ones() as usize;
    }
    found
}
