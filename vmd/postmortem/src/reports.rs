//! The reports of `jmap` and `jinfo`.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;

use crate::{Result, Vm, check_size, ensure, text};

const MAX_FLAGS: u64 = 1 << 14;
const MAX_FLAG_BYTES: u64 = 1 << 20;
/// For the steps through a table or list of the JDK's, which damage may have made circular.
const MAX_LINKS: u64 = 1 << 26;
const SPACE_NAMES: [&str; 4] = ["Old Generation", "Eden Space", "Survivor Space 0", "Survivor Space 1"];
const HEAP_FLAGS: [&str; 7] =
    ["MinHeapFreeRatio", "MaxHeapFreeRatio", "MaxHeapSize", "NewSize", "MaxNewSize", "NewRatio", "SurvivorRatio"];

struct Flag {
    name: String,
    value: String,
    is_bool: bool,
    is_default: bool,
}

impl Vm {
    pub fn histogram(&self) -> Result<String> {
        let mut totals = HashMap::new();
        let unreadable = self.for_each_object(|_, class, size| {
            let (_, count, bytes) = totals.entry(class.address).or_insert_with(|| (class.clone(), 0u64, 0));
            (*count, *bytes) = (*count + 1, *bytes + size);
            Ok(())
        })?;
        let mut rows: Vec<_> = totals.values().collect();
        rows.sort_unstable_by_key(|(class, _, bytes)| (Reverse(*bytes), class.element().is_none(), &class.name));
        let mut table = format!(" num     #instances         #bytes  class name (module)\n{:-<55}\n", "");
        for (rank, (class, count, bytes)) in (1..).zip(&rows) {
            let module = self.module_label(class)?.map(|module| format!(" ({module})")).unwrap_or_default();
            let _ = writeln!(table, "{rank:4}: {count:13}  {bytes:13}  {}{module}", class.external_name());
            check_size(&table)?;
        }
        let (count, bytes) = rows.iter().fold((0, 0), |sum, row| (sum.0 + row.1, sum.1 + row.2));
        let _ = writeln!(table, "Total {count:13}  {bytes:13}");
        if unreadable > 0 {
            let _ =
                writeln!(table, "{unreadable} more bytes are damaged, or a thread was preparing them for new objects.");
        }
        Ok(table)
    }

    pub fn heap_summary(&self) -> Result<String> {
        self.check_objects()?;
        let (flags, mut report) = (self.all_flags()?, "Heap Configuration:\n".to_owned());
        for flag in HEAP_FLAGS.iter().filter_map(|name| flags.iter().find(|flag| flag.name == *name)) {
            let _ = writeln!(report, "   {:24} = {}", flag.name, flag.value);
        }
        report += "\nHeap Usage:\n";
        let spaces = match &self.pages {
            Some(pages) => vec![("ZHeap", pages.capacity, pages.used)],
            None if self.table.heap_regions != 0 => self.region_usage()?,
            None => (SPACE_NAMES.into_iter().zip(self.spaces()?))
                .map(|(name, space)| (name, space.capacity, space.used.end - space.used.start))
                .collect(),
        };
        for (name, capacity, used) in spaces {
            let _ = writeln!(report, "{name}:");
            for (label, bytes) in [("capacity", capacity), ("used", used), ("free", capacity - used)] {
                let _ = writeln!(report, "   {label:8} = {bytes} ({:?}MB)", bytes as f64 / f64::from(1 << 20));
            }
            let _ = writeln!(report, "   {:?}% used", used as f64 * 100.0 / capacity.max(1) as f64);
        }
        Ok(report)
    }

    pub fn finalizers(&self) -> Result<String> {
        let (mut counts, mut steps) = (BTreeMap::new(), 0..MAX_LINKS);
        let mut reference = self.get(self.get_static("java/lang/ref/Finalizer", "queue")?, "head")?;
        while reference != 0 {
            ensure(steps.next().is_some(), "the finalizer's queue has no end")?;
            if let referent @ 1.. = self.get(reference, "referent")? {
                *counts.entry(self.class_of(referent)?.external_name()).or_insert(0u64) += 1;
            }
            // The last one links to itself.
            reference = Some(self.get(reference, "next")?).filter(|next| *next != reference).unwrap_or(0);
        }
        if counts.is_empty() {
            return Ok("No instances waiting for finalization found\n".to_owned());
        }
        let mut rows: Vec<_> = counts.into_iter().collect();
        rows.sort_by_key(|row| Reverse(row.1));
        let mut report =
            format!("Unreachable instances waiting for finalization\n#instances  class name\n{:-<23}\n", "");
        report.extend(rows.iter().map(|(class, count)| format!("{count:10}  {class}\n")));
        check_size(&report).map(|()| report)
    }

    pub fn class_loaders(&self) -> Result<String> {
        let mut shares: BTreeMap<u64, (u64, u64)> = BTreeMap::new();
        for class in self.all_classes()?.iter().filter(|class| !class.is_primitive()) {
            let (classes, bytes) = shares.entry(self.get(class.mirror, "classLoader")?).or_default();
            *classes += 1;
            *bytes += self.memory.u32(class.address, self.table.class_block_size)? + class.file.1;
        }
        let mut report = format!("{:20}{:20}{:>7}{:>12}  Type\n", "ClassLoader", "Parent", "Classes", "Bytes");
        for (&loader, (classes, bytes)) in &shares {
            let kind =
                if loader == 0 { "<boot class loader>".to_owned() } else { self.class_of(loader)?.external_name() };
            let _ = writeln!(
                report,
                "{loader:#018x}  {:#018x}  {classes:7}{bytes:12}  {kind}",
                self.get(loader, "parent")?
            );
            check_size(&report)?;
        }
        let (classes, bytes) = shares.values().fold((0, 0), |sum, share| (sum.0 + share.0, sum.1 + share.1));
        Ok(report + &format!("Total = {:<32}{classes:7}{bytes:12}\n", shares.len()))
    }

    /// Those that the user or the launcher has set.
    pub fn flags(&self) -> Result<String> {
        let mut report = "VM Flags:\n".to_owned();
        for Flag { name, value, is_bool, .. } in self.all_flags()?.into_iter().filter(|flag| !flag.is_default) {
            let sign = if value == "0" { '-' } else { '+' };
            report += &if is_bool { format!("-XX:{sign}{name} ") } else { format!("-XX:{name}={value} ") };
        }
        check_size(&report).map(|()| report + "\n")
    }

    fn all_flags(&self) -> Result<Vec<Flag>> {
        let (memory, table) = (&self.memory, &self.table);
        ensure(table.flag_count <= MAX_FLAGS, "there are too many flags")?;
        let flag = |index: u64| {
            let flag = memory.pointer(table.flags, 8 * index)?;
            let bits = memory.u64(flag, table.flag_bits)?;
            let kind = memory.u8(flag, table.flag_kind)?;
            let value = if kind == table.flag_is_text {
                let (data, length) = self.vector(flag, table.flag_text, MAX_FLAG_BYTES)?;
                text(&memory.bytes(data, length)?)
            } else if kind == table.flag_is_double {
                format!("{:.6}", f64::from_bits(bits))
            } else if kind == table.flag_is_signed {
                bits.cast_signed().to_string()
            } else {
                bits.to_string()
            };
            let (name, origin) = (text(&self.name(flag, table.flag_name)?), memory.u8(flag, table.flag_origin)?);
            Ok(Flag { name, value, is_bool: kind == table.flag_is_bool, is_default: origin == table.flag_is_default })
        };
        let mut flags = (0..table.flag_count).map(flag).collect::<Result<Vec<_>>>()?;
        flags.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(flags)
    }

    /// Escaped as `Properties.store` does, in the order of their names.
    pub fn properties(&self) -> Result<String> {
        let map = self.get(self.get_static("java/lang/System", "props")?, "map")?;
        let (mut properties, mut steps) = (BTreeMap::new(), 0..MAX_LINKS);
        // While the map grows, its entries are in either table or in both.
        for bins in [self.get(map, "table")?, self.get(map, "nextTable")?].into_iter().filter(|bins| *bins != 0) {
            for index in 0..self.length(bins)?.min(MAX_LINKS) {
                let mut node = self.element(bins, index)?;
                if node != 0 && self.class_of(node)?.name.ends_with(b"$TreeBin") {
                    node = self.get(node, "first")?;
                }
                while node != 0 {
                    ensure(steps.next().is_some(), "the system properties have no end")?;
                    if let Some(name) = self.escaped(self.get(node, "key")?, true)? {
                        properties.extend(self.escaped(self.get(node, "val")?, false)?.map(|value| (name, value)));
                    }
                    node = self.get(node, "next")?;
                }
            }
        }
        let mut report = "Java System Properties:\n".to_owned();
        report.extend(properties.iter().map(|(name, value)| format!("{name}={value}\n")));
        check_size(&report).map(|()| report)
    }

    /// `None` unless the object is a string.
    fn escaped(&self, object: u64, is_name: bool) -> Result<Option<String>> {
        if object == 0 || self.class_of(object)?.name != b"java/lang/String" {
            return Ok(None);
        }
        let escape = |(index, unit): (usize, u16)| match u8::try_from(unit).map(char::from) {
            Ok(' ') if is_name || index == 0 => "\\ ".to_owned(),
            Ok(special @ ('\\' | '=' | ':' | '#' | '!')) => format!("\\{special}"),
            Ok(control @ ('\t' | '\n' | '\r')) => control.escape_default().to_string(),
            Ok('\x0c') => "\\f".to_owned(),
            Ok(plain @ ' '..='~') => plain.to_string(),
            _ => format!("\\u{unit:04X}"),
        };
        Ok(Some(self.utf16(object)?.into_iter().enumerate().map(escape).collect()))
    }
}
