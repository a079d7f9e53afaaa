//! Decodes instructions and their operands.

use crate::opcode::*;
use crate::reader::Reader;

/// The length of the instruction at `bci`, or `None` if it is illegal or runs past the end of `code`.
#[inline]
pub fn length(code: &[u8], bci: usize) -> Option<usize> {
    let length = match fixed_length(*code.get(bci)?) {
        0 => variable_length(code, bci)?,
        length => length,
    };
    (bci + length <= code.len()).then_some(length)
}

fn variable_length(code: &[u8], bci: usize) -> Option<usize> {
    match code[bci..] {
        [WIDE, IINC, ..] => Some(6),
        [WIDE, ILOAD..=ALOAD | ISTORE..=ASTORE | RET, ..] => Some(4),
        _ => Switch::at(code, bci).map(|switch| switch.length),
    }
}

/// One whole instruction.
#[derive(Clone, Copy, Debug)]
pub struct Instruction<'a> {
    pub bci: usize,
    /// For `wide`, the opcode that it modifies.
    pub opcode: u8,
    /// All of the instruction, from its first opcode on.
    pub bytes: &'a [u8],
}

impl<'a> Instruction<'a> {
    #[inline]
    pub fn at(code: &'a [u8], bci: usize) -> Option<Self> {
        let bytes = code.get(bci..bci + length(code, bci)?)?;
        Some(Self { bci, opcode: if bytes[0] == WIDE { bytes[1] } else { bytes[0] }, bytes })
    }

    #[inline]
    pub fn next_bci(&self) -> usize {
        self.bci + self.bytes.len()
    }

    #[inline]
    pub fn is_wide(&self) -> bool {
        self.bytes[0] == WIDE
    }

    #[inline]
    pub fn is_jsr(&self) -> bool {
        matches!(self.opcode, JSR | JSR_W)
    }

    #[inline]
    fn word(&self, offset: usize) -> u16 {
        u16::from_be_bytes([self.bytes[offset], self.bytes[offset + 1]])
    }

    /// The constant pool index of an instruction that has one.
    #[inline]
    pub fn pool_index(&self) -> u16 {
        if self.opcode == LDC { self.bytes[1].into() } else { self.word(1) }
    }

    /// For a load, a store, `iinc` or `ret`: its general opcode (`ILOAD` for `iload_2`) and its local variable.
    #[inline]
    pub fn local(&self) -> Option<(u8, u16)> {
        let short_form = |general: u8, offset: u8| Some((general + offset / 4, u16::from(offset % 4)));
        match self.opcode {
            ILOAD_0..=ALOAD_3 => short_form(ILOAD, self.opcode - ILOAD_0),
            ISTORE_0..=ASTORE_3 => short_form(ISTORE, self.opcode - ISTORE_0),
            ILOAD..=ALOAD | ISTORE..=ASTORE | IINC | RET => {
                Some((self.opcode, if self.is_wide() { self.word(2) } else { self.bytes[1].into() }))
            }
            _ => None,
        }
    }

    /// What `iconst_*`, `bipush` or `sipush` pushes, or what `iinc` adds.
    #[inline]
    pub fn immediate(&self) -> Option<i32> {
        match self.opcode {
            ICONST_M1..=ICONST_5 => Some(i32::from(self.opcode) - i32::from(ICONST_0)),
            BIPUSH => Some(self.bytes[1].cast_signed().into()),
            SIPUSH => Some(self.word(1).cast_signed().into()),
            IINC if self.is_wide() => Some(self.word(4).cast_signed().into()),
            IINC => Some(self.bytes[2].cast_signed().into()),
            _ => None,
        }
    }

    /// The target of a branch, `goto` or `jsr`. In unverified code it may lie outside the method.
    #[inline]
    pub fn branch_target(&self) -> Option<usize> {
        match self.opcode {
            IFEQ..=JSR | IFNULL | IFNONNULL => Some(target(self.bci, self.word(1).cast_signed().into())),
            GOTO_W | JSR_W => Some(target(self.bci, Reader::new(&self.bytes[1..]).i32()?)),
            _ => None,
        }
    }

    #[inline]
    pub fn switch(&self) -> Option<Switch<'a>> {
        if matches!(self.opcode, TABLESWITCH | LOOKUPSWITCH) { Switch::decode(self.bytes, self.bci) } else { None }
    }

    /// Whether the next instruction can follow this one directly.
    #[inline]
    pub fn falls_through(&self) -> bool {
        !matches!(self.opcode, GOTO..=RETURN | ATHROW | GOTO_W | JSR_W)
    }

    /// Every place that this instruction jumps to, with repeats.
    #[inline]
    pub fn targets(&self) -> impl Iterator<Item = usize> + use<'a> {
        let switch = self.switch();
        let first = self.branch_target().or(switch.map(|switch| switch.default));
        first.into_iter().chain(switch.into_iter().flat_map(|switch| switch.cases()).map(|(_, target)| target))
    }
}

#[inline]
fn target(bci: usize, offset: i32) -> usize {
    bci.wrapping_add_signed(offset as isize)
}

/// An iterator over a method's instructions. It ends early at an illegal one.
#[derive(Clone, Debug)]
pub struct Instructions<'a> {
    code: &'a [u8],
    bci: usize,
}

impl<'a> Instructions<'a> {
    pub fn new(code: &'a [u8]) -> Self {
        Self::starting_at(code, 0)
    }

    pub fn starting_at(code: &'a [u8], bci: usize) -> Self {
        Self { code, bci }
    }
}

impl<'a> Iterator for Instructions<'a> {
    type Item = Instruction<'a>;

    #[inline]
    fn next(&mut self) -> Option<Instruction<'a>> {
        let instruction = Instruction::at(self.code, self.bci)?;
        self.bci = instruction.next_bci();
        Some(instruction)
    }
}

/// A `tableswitch` or `lookupswitch`. Targets are bytecode indexes, not offsets.
#[derive(Clone, Copy, Debug)]
pub struct Switch<'a> {
    pub default: usize,
    /// The first key of a `tableswitch`; `None` for a `lookupswitch`.
    pub low: Option<i32>,
    bci: usize,
    length: usize,
    words: &'a [[u8; 4]],
}

impl<'a> Switch<'a> {
    #[inline]
    pub fn at(code: &'a [u8], bci: usize) -> Option<Self> {
        Self::decode(code.get(bci..)?, bci)
    }

    /// How many bytes lie between the opcode at `bci` and the aligned operands.
    #[inline]
    pub fn padding(bci: usize) -> usize {
        3 - bci % 4
    }

    #[inline]
    fn decode(bytes: &'a [u8], bci: usize) -> Option<Self> {
        let mut reader = Reader::new(bytes);
        let opcode = reader.u8()?;
        reader.take(Self::padding(bci))?;
        let default = target(bci, reader.i32()?);
        let (low, word_count) = match opcode {
            TABLESWITCH => {
                let (low, high) = (reader.i32()?, reader.i32()?);
                (Some(low), usize::try_from(i64::from(high) - i64::from(low)).ok()? + 1)
            }
            LOOKUPSWITCH => (None, usize::try_from(reader.i32()?).ok()? * 2),
            _ => return None,
        };
        let words = reader.take(word_count * 4)?.as_chunks().0;
        Some(Self { default, low, bci, length: bytes.len() - reader.rest.len(), words })
    }

    /// Each key with its target.
    pub fn cases(self) -> impl ExactSizeIterator<Item = (i32, usize)> {
        let word = move |index: usize| i32::from_be_bytes(self.words[index]);
        let count = if self.low.is_some() { self.words.len() } else { self.words.len() / 2 };
        (0..count).map(move |case| match self.low {
            Some(low) => (low + case as i32, target(self.bci, word(case))),
            None => (word(2 * case), target(self.bci, word(2 * case + 1))),
        })
    }

    /// Where the switch goes for `key`.
    #[inline]
    pub fn target(&self, key: i32) -> usize {
        let offset = match self.low {
            Some(low) => self.words.get(key.wrapping_sub(low).cast_unsigned() as usize),
            None => {
                let pairs = self.words.as_chunks::<2>().0;
                pairs.binary_search_by_key(&key, |pair| i32::from_be_bytes(pair[0])).ok().map(|case| &pairs[case][1])
            }
        };
        offset.map_or(self.default, |&offset| target(self.bci, i32::from_be_bytes(offset)))
    }
}
