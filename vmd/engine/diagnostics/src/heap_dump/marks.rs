//! A set of objects, as a bitmap beside the heap: marking must not write to pages that a fork shares.

use vmd_heap::layout::OBJECT_ALIGNMENT;
use vmd_heap::{Address, ObjRef};

/// The bitmap comes in pieces for this much of the address space, since a heap may be vast and mostly unused.
const PIECE: usize = 1 << 28;
/// What one word of it covers.
const BLOCK: usize = 64 * OBJECT_ALIGNMENT;

#[derive(Default)]
pub struct Marks {
    /// From address zero on. Most are empty.
    pieces: Vec<Box<[u64]>>,
}

fn locate(object: ObjRef) -> (usize, usize, u64) {
    let address = object.address().as_usize();
    (address / PIECE, address % PIECE / BLOCK, 1 << (address % BLOCK / OBJECT_ALIGNMENT))
}

impl Marks {
    pub fn contains(&self, object: ObjRef) -> bool {
        let (piece, word, bit) = locate(object);
        self.pieces.get(piece).and_then(|words| words.get(word)).is_some_and(|bits| bits & bit != 0)
    }

    /// True if the object is new to the set.
    pub fn insert(&mut self, object: ObjRef) -> bool {
        let (piece, word, bit) = locate(object);
        if self.pieces.len() <= piece {
            self.pieces.resize_with(piece + 1, Box::default);
        }
        let words = &mut self.pieces[piece];
        if words.is_empty() {
            *words = vec![0; PIECE / BLOCK].into();
        }
        let before = words[word];
        words[word] = before | bit;
        before & bit == 0
    }

    /// In address order.
    pub fn objects(&self) -> impl Iterator<Item = ObjRef> {
        let pieces = (0..).step_by(PIECE).zip(&self.pieces);
        pieces.flat_map(|(start, words)| (start..).step_by(BLOCK).zip(words)).flat_map(|(block, &bits): (usize, _)| {
            let remaining = std::iter::successors(Some(bits), |bits| Some(bits & bits.wrapping_sub(1)));
            remaining.take_while(|bits| *bits != 0).map(move |bits| {
                // SAFETY: only objects are inserted, and none moves while the set exists.
                unsafe { ObjRef::from_address(Address::new(block + bits.trailing_zeros() as usize * OBJECT_ALIGNMENT)) }
            })
        })
    }
}
