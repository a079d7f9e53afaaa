//! The little that stack traces need from a class file: its source's name, and its methods' lines.

#[derive(Default)]
pub(crate) struct DebugInfo {
    pub source_file: Option<Vec<u8>>,
    /// In the file's order.
    pub methods: Vec<Lines>,
}

#[derive(Default)]
pub(crate) struct Lines {
    pub code_length: u64,
    /// Each line, after the bci where it starts.
    starts: Vec<(u16, u16)>,
}

impl Lines {
    pub fn at(&self, bci: u64) -> Option<u16> {
        let exact = self.starts.iter().find(|entry| u64::from(entry.0) == bci);
        let nearest = || self.starts.iter().filter(|entry| u64::from(entry.0) < bci).max_by_key(|entry| entry.0);
        exact.or_else(nearest).filter(|_| bci < self.code_length).map(|entry| entry.1)
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn number(&mut self, size: usize) -> Option<usize> {
        Some(self.take(size)?.iter().fold(0, |number, byte| number << 8 | usize::from(*byte)))
    }

    /// A count of `size` bytes, and then that many items of `item` bytes.
    fn counted(&mut self, size: usize, item: usize) -> Option<&'a [u8]> {
        let count = self.number(size)?;
        self.take(count * item)
    }

    /// The bodies of those with this name.
    fn attributes(&mut self, pool: &[&[u8]], name: &[u8]) -> Option<Vec<Cursor<'a>>> {
        let mut found = Vec::new();
        for _ in 0..self.number(2)? {
            let (own, body) = (*pool.get(self.number(2)?)?, self.counted(4, 1)?);
            found.extend((own == name).then_some(Cursor(body)));
        }
        Some(found)
    }

    /// The text of each constant; empty for those that are no text.
    fn pool(&mut self) -> Option<Vec<&'a [u8]>> {
        let (count, mut pool) = (self.number(2)?, vec![&[][..]]);
        while pool.len() < count {
            let (size, slots) = match self.number(1)? {
                1 => {
                    pool.push(self.counted(2, 1)?);
                    continue;
                }
                7 | 8 | 16 | 19 | 20 => (2, 1),
                15 => (3, 1),
                3 | 4 | 9..=12 | 17 | 18 => (4, 1),
                5 | 6 => (8, 2),
                _ => return None,
            };
            self.take(size)?;
            pool.resize(pool.len() + slots, &[]);
        }
        Some(pool)
    }

    /// Reads fields or methods.
    fn members(&mut self, pool: &[&[u8]]) -> Option<Vec<Lines>> {
        let count = self.number(2)?;
        let member = |_| {
            self.take(6)?;
            let Some(mut code) = self.attributes(pool, b"Code")?.pop() else { return Some(Lines::default()) };
            code.take(4)?;
            let mut lines = Lines { code_length: code.counted(4, 1)?.len() as u64, starts: Vec::new() };
            code.counted(2, 8)?;
            for mut table in code.attributes(pool, b"LineNumberTable")? {
                let entries = table.counted(2, 4)?.as_chunks().0.iter();
                lines
                    .starts
                    .extend(entries.map(|&[a, b, c, d]| (u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d]))));
            }
            Some(lines)
        };
        (0..count).map(member).collect()
    }
}

pub(crate) fn parse(bytes: &[u8]) -> Option<DebugInfo> {
    let mut file = Cursor(bytes.strip_prefix(b"\xca\xfe\xba\xbe")?);
    let (_version, pool, _identity, _interfaces) = (file.take(4)?, file.pool()?, file.take(6)?, file.counted(2, 2)?);
    let (_fields, methods) = (file.members(&pool)?, file.members(&pool)?);
    let source = file.attributes(&pool, b"SourceFile")?.pop();
    Some(DebugInfo { source_file: source.and_then(|mut body| Some(pool.get(body.number(2)?)?.to_vec())), methods })
}
