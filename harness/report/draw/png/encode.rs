//! Writes a PNG with a palette. resvg's own writer makes charts four times the size.

/// `indices` are rows of `width` places in `palette`.
pub(super) fn indexed(width: u32, palette: &[[u8; 3]], indices: &[u8]) -> Vec<u8> {
    const EIGHT_BIT_PALETTE: [u8; 5] = [8, 3, 0, 0, 0];
    const NO_FILTER: u8 = 0;
    let mut rows = Vec::new();
    for row in indices.chunks(width as usize) {
        rows.push(NO_FILTER);
        rows.extend_from_slice(row);
    }
    let height = (indices.len() / width as usize) as u32;
    let header = [&width.to_be_bytes()[..], &height.to_be_bytes(), &EIGHT_BIT_PALETTE].concat();
    let image = zlib(&rows, width as usize + 1);
    let mut file = b"\x89PNG\r\n\x1a\n".to_vec();
    let chunks = [
        (b"IHDR", &header[..]),
        (b"PLTE", palette.as_flattened()),
        (b"IDAT", &image),
        (b"IEND", &[]),
    ];
    for (name, data) in chunks {
        let named = [name, data].concat();
        file.extend((data.len() as u32).to_be_bytes());
        file.extend(&named);
        file.extend(crc(&named).to_be_bytes());
    }
    file
}

/// One block of deflate's fixed codes, in which a stretch repeats the pixel before or the row above.
fn zlib(bytes: &[u8], row: usize) -> Vec<u8> {
    const LONGEST: usize = 257;
    const END_OF_BLOCK: u32 = 256;
    let mut out = Bits { bytes: vec![0x78, 0x01], pending: 0, count: 0 };
    out.push(0b011, 3);
    let mut at = 0;
    while at < bytes.len() {
        let repeat = |distance: usize| {
            let earlier = at.checked_sub(distance).map_or(&[][..], |from| &bytes[from..]);
            let wanted = &bytes[at..bytes.len().min(at + LONGEST)];
            let same = |(a, b): &(&u8, &u8)| a == b;
            match earlier.starts_with(wanted) {
                true => (wanted.len(), distance),
                false => (earlier.iter().zip(wanted).take_while(same).count(), distance),
            }
        };
        let above = repeat(row);
        let (length, distance) = if above.0 == LONGEST { above } else { above.max(repeat(1)) };
        if length < 3 {
            out.symbol(bytes[at].into());
            at += 1;
        } else {
            let (class, extra, bits) = class_of(length as u32 - 3, 2);
            out.symbol(END_OF_BLOCK + 1 + class);
            out.push(extra, bits);
            let (class, extra, bits) = class_of(distance as u32 - 1, 1);
            out.code(class, 5);
            out.push(extra, bits);
            at += length;
        }
    }
    out.symbol(END_OF_BLOCK);
    out.push(0, 7);
    out.bytes.extend(adler(bytes).to_be_bytes());
    out.bytes
}

/// Deflate codes a number by its size and `kept` bits after its first, and sends the rest plain.
fn class_of(value: u32, kept: u32) -> (u32, u32, u32) {
    let bits = value.max(1).ilog2().saturating_sub(kept);
    ((bits << kept) + (value >> bits), value & ((1 << bits) - 1), bits)
}

struct Bits {
    bytes: Vec<u8>,
    pending: u32,
    count: u32,
}

impl Bits {
    fn push(&mut self, value: u32, bits: u32) {
        self.pending |= value << self.count;
        self.count += bits;
        while self.count >= 8 {
            self.bytes.push(self.pending as u8);
            (self.pending, self.count) = (self.pending >> 8, self.count - 8);
        }
    }

    fn code(&mut self, code: u32, bits: u32) {
        self.push(code.reverse_bits() >> (32 - bits), bits);
    }

    fn symbol(&mut self, symbol: u32) {
        match symbol {
            0..144 => self.code(0x30 + symbol, 8),
            144..256 => self.code(0x190 + symbol - 144, 9),
            256..280 => self.code(symbol - 256, 7),
            _ => self.code(0xc0 + symbol - 280, 8),
        }
    }
}

fn adler(bytes: &[u8]) -> u32 {
    let (mut low, mut high) = (1u32, 0u32);
    // No sum can overflow within a block of this size.
    for block in bytes.chunks(4096) {
        for byte in block {
            low += u32::from(*byte);
            high += low;
        }
        (low, high) = (low % 65521, high % 65521);
    }
    high << 16 | low
}

fn crc(bytes: &[u8]) -> u32 {
    let mut sum = u32::MAX;
    for byte in bytes {
        sum ^= u32::from(*byte);
        for _ in 0..8 {
            sum = (sum >> 1) ^ (0xedb8_8320 * (sum & 1));
        }
    }
    !sum
}
