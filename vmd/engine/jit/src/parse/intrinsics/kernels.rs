//! The inner loops of digests, ciphers, checksums and `BigInteger`, as leaf functions.
//!
//! Each gives [`REFUSED`], having done nothing, where the JDK's code would throw.

use super::leaves::{REFUSED, data, part};
use crate::arch;
use ghash::universal_hash::UniversalHash;
use smallvec::{SmallVec, smallvec};
use vmd_heap::ObjRef;

type Array = Option<ObjRef>;
type Limbs = SmallVec<[u64; 64]>;

fn status(work: impl FnOnce() -> Option<()>) -> i32 {
    work().map_or(REFUSED, |()| 0)
}

fn fixed<'a, T, const N: usize>(array: Array, start: i32) -> Option<&'a mut [T; N]> {
    part(array, start, N as i32)?.try_into().ok()
}

pub extern "C" fn sha1(state: Array, bytes: Array, start: i32) -> i32 {
    status(|| {
        fixed(state, 0).zip(fixed(bytes, start)).map(|(state, block)| sha1::block_api::compress(state, &[*block]))
    })
}

pub extern "C" fn sha256(state: Array, bytes: Array, start: i32) -> i32 {
    status(|| {
        fixed(state, 0).zip(fixed(bytes, start)).map(|(state, block)| sha2::block_api::compress256(state, &[*block]))
    })
}

pub extern "C" fn sha512(state: Array, bytes: Array, start: i32) -> i32 {
    status(|| {
        fixed(state, 0).zip(fixed(bytes, start)).map(|(state, block)| sha2::block_api::compress512(state, &[*block]))
    })
}

/// `keys` are the JDK's round keys.
pub extern "C" fn aes<const DECRYPTS: bool>(keys: Array, input: Array, from: i32, output: Array, to: i32) -> i32 {
    status(|| {
        let block = arch::aes_block::<DECRYPTS>(data::<u32>(keys?).as_chunks().0, *fixed(input, from)?)?;
        fixed(output, to).map(|output| *output = block)
    })
}

pub extern "C" fn ghash(bytes: Array, start: i32, blocks: i32, state: Array, key: Array) -> i32 {
    let to_block = |halves: &[u64; 2]| (u128::from(halves[0]) << 64 | u128::from(halves[1])).to_be_bytes();
    status(|| {
        let (state, bytes) = (fixed::<u64, 2>(state, 0)?, part::<u8>(bytes, start, blocks.checked_mul(16)?)?);
        let Some((first, rest)) = bytes.split_first_chunk::<16>() else { return Some(()) };
        let mut hash = ghash::GHash::new(&to_block(fixed(key, 0)?).into());
        // The hash so far goes in with the first block.
        hash.update_padded(&(u128::from_be_bytes(*first) ^ u128::from_be_bytes(to_block(state))).to_be_bytes());
        hash.update_padded(rest);
        let result = u128::from_be_bytes(hash.finalize().into());
        *state = [(result >> 64) as u64, result as u64];
        Some(())
    })
}

/// The JDK has checked the range of this and the next.
pub extern "C" fn crc32(crc: u32, bytes: Array, start: i32, length: i32) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(crc);
    hasher.update(part(bytes, start, length).unwrap_or_default());
    hasher.finalize()
}

pub extern "C" fn crc32c(crc: u32, bytes: Array, start: i32, end: i32) -> u32 {
    arch::crc32c(crc, part(bytes, start, end - start).unwrap_or_default())
}

/// A magnitude has its most significant word first, and limbs their least.
fn to_limbs(magnitude: &[u32]) -> Limbs {
    magnitude.rchunks(2).map(|words| words.iter().fold(0, |limb, &word| limb << 32 | u64::from(word))).collect()
}

fn from_limbs(limbs: &[u64], magnitude: &mut [u32]) {
    let words = limbs.iter().flat_map(|&limb| [limb as u32, (limb >> 32) as u32]);
    magnitude.iter_mut().rev().zip(words).for_each(|(target, word)| *target = word);
}

/// Adds `limbs * factor` to the start of `sum`, and gives the carry.
fn add_product(sum: &mut [u64], limbs: &[u64], factor: u64) -> u64 {
    sum.iter_mut().zip(limbs).fold(0, |carry, (target, &limb)| {
        let (low, high) = limb.carrying_mul_add(factor, *target, carry);
        *target = low;
        high
    })
}

fn product(left: &[u64], right: &[u64]) -> Limbs {
    let mut product = smallvec![0; left.len() + right.len()];
    for (at, &factor) in right.iter().enumerate() {
        product[at + left.len()] = add_product(&mut product[at..], left, factor);
    }
    product
}

pub extern "C" fn multiply(left: Array, left_length: i32, right: Array, right_length: i32, result: Array) -> i32 {
    status(|| {
        let product = product(&to_limbs(part(left, 0, left_length)?), &to_limbs(part(right, 0, right_length)?));
        part(result, 0, left_length.checked_add(right_length)?).map(|result| from_limbs(&product, result))
    })
}

/// `left * right / 2^(32 * length)` modulo `modulus`, where `inverse * modulus` is -1 in the lowest limb.
pub extern "C" fn montgomery_multiply(
    left: Array,
    right: Array,
    modulus: Array,
    length: i32,
    inverse: u64,
    result: Array,
) -> i32 {
    status(|| {
        let limbs = |array| part(array, 0, length).filter(|_| length % 2 == 0).map(|magnitude| to_limbs(magnitude));
        let (modulus, result) = (limbs(modulus)?, part(result, 0, length)?);
        let (mut sum, count, mut overflow) = (product(&limbs(left)?, &limbs(right)?), modulus.len(), false);
        for at in 0..count {
            let factor = sum[at].wrapping_mul(inverse);
            let carry = add_product(&mut sum[at..], &modulus, factor);
            (sum[at + count], overflow) = sum[at + count].carrying_add(carry, overflow);
        }
        let reduced = &mut sum[count..];
        while overflow || reduced.iter().rev().ge(modulus.iter().rev()) {
            let borrow = reduced.iter_mut().zip(&modulus).fold(false, |borrow, (target, &limb)| {
                let (difference, borrow) = target.borrowing_sub(limb, borrow);
                *target = difference;
                borrow
            });
            overflow &= !borrow;
        }
        from_limbs(reduced, result);
        Some(())
    })
}
