use std::io::{Read, Write};

use crate::*;

fn class() -> Class {
    let field = |name, kind| Field { name, kind };
    let statics = vec![(field(1, Type::Short), 0xfffe), (field(1, Type::Object), 32)];
    Class { id: 16, instance_size: 9, statics, fields: vec![field(1, Type::Byte)], ..Class::default() }
}

fn write<W: Write>(out: W, array_length: u32) -> W {
    let mut writer = Writer::new(out, 1234).unwrap();
    writer.string(1, b"name").unwrap();
    writer.load_class(1, 16, 1).unwrap();
    writer.root(32, Root::JavaFrame { thread: 1, frame: 2 }).unwrap();
    writer.class(&class()).unwrap();
    let ints: Vec<u8> = (0..array_length).flat_map(u32::to_ne_bytes).collect();
    writer.primitive_array(48, Type::Int, &ints).unwrap();
    writer.object_array(64, 16, (0..array_length).map(Id::from)).unwrap();
    writer.instance(32, 16, [(Type::Byte, 7), (Type::Char, 0x102)].into_iter()).unwrap();
    writer.finish().unwrap()
}

fn count_records(bytes: &[u8]) -> Result<usize, Error> {
    let mut reader = Reader::new(bytes)?;
    let mut count = 0;
    while reader.next_record()?.is_some() {
        count += 1;
    }
    Ok(count)
}

#[test]
fn what_is_written_is_read_back_whether_or_not_arrays_outgrow_a_segment() {
    for length in [0, 3, 300_000] {
        let bytes = write(Vec::new(), length);
        let ints: Vec<u8> = (0..length).flat_map(u32::to_be_bytes).collect();
        let ids: Vec<u8> = (0..Id::from(length)).flat_map(Id::to_be_bytes).collect();
        let mut reader = Reader::new(&bytes[..]).unwrap();
        assert_eq!((reader.id_size(), reader.epoch_millis()), (8, 1234));
        for expected in [
            Record::Trace(Trace { serial: 1, thread: 0, frames: Vec::new() }),
            Record::String { id: 1, modified_utf8: b"name" },
            Record::LoadClass { serial: 1, id: 16, name: 1 },
            Record::Root { id: 32, root: Root::JavaFrame { thread: 1, frame: 2 } },
            Record::Class(class()),
            Record::PrimitiveArray { id: 48, kind: Type::Int, elements: &ints },
            Record::ObjectArray { id: 64, class: 16, elements: &ids },
            Record::Instance { id: 32, class: 16, values: &[7, 1, 2] },
        ] {
            assert_eq!(reader.next_record().unwrap(), Some(expected));
        }
        assert_eq!(reader.next_record().unwrap(), None);
    }
}

#[test]
fn every_cut_is_noticed_and_no_damaged_byte_panics() {
    let bytes = write(Vec::new(), 3);
    for cut in 0..bytes.len() {
        assert!(matches!(count_records(&bytes[..cut]), Err(Error::Truncated | Error::NotHprof)), "cut at {cut}");
        for damage in [0x00, 0x21, 0x80, 0xff] {
            let mut damaged = bytes.clone();
            damaged[cut] = damage;
            assert!(count_records(&damaged).unwrap_or(0) < bytes.len());
        }
    }
}

#[test]
fn gzip_blocks_unpack_to_the_plain_dump() {
    let mut packed = Vec::new();
    write(BlockGzip::new(&mut packed, 1), 200_000);
    let mut decoder = flate2::read::MultiGzDecoder::new(&packed[..]);
    assert_eq!(decoder.header().unwrap().comment(), Some(&b"HPROF BLOCKSIZE=1048576"[..]));
    let mut unpacked = Vec::new();
    decoder.read_to_end(&mut unpacked).unwrap();
    assert!(unpacked == write(Vec::new(), 200_000));
}

#[test]
fn skipped_elements_are_counted_and_not_kept() {
    let bytes = write(Vec::new(), 300_000);
    let (mut reader, mut skipped) = (Reader::new(&bytes[..]).unwrap().skipping_elements(), Vec::new());
    while let Some(record) = reader.next_record().unwrap() {
        if let Record::PrimitiveArray { elements, .. } | Record::ObjectArray { elements, .. } = record {
            skipped.push((elements.len(), reader.skipped_bytes()));
        }
    }
    assert_eq!(skipped, [(0, 1_200_000), (0, 2_400_000)]);
}
