use std::collections::VecDeque;
use std::io::{BufWriter, Write};

use vmd_hprof::{BlockGzip, Field, Root, Type, Writer};

use crate::*;

const ARRAY: Id = 8;
const LINK: Id = 16;

/// Far apart, so that ids differ in both halves.
fn id(object: usize) -> Id {
    (object as u64 + 1) * 0x3000_0008
}

fn begin<W: Write>(out: W) -> Writer<W> {
    let mut writer = Writer::new(out, 0).unwrap();
    for (id, name) in [(ARRAY, "[Ljava/lang/Object;"), (LINK, "app/Link"), (1, "next"), (2, "HEAD")] {
        writer.string(id, name.as_bytes()).unwrap();
    }
    writer.load_class(1, ARRAY, ARRAY).unwrap();
    writer.load_class(2, LINK, LINK).unwrap();
    writer
}

/// Each object is an array of the objects that it refers to.
fn dump<W: Write>(out: W, edges: &[Vec<usize>], roots: &[usize]) -> W {
    let mut writer = begin(out);
    for (object, targets) in edges.iter().enumerate().rev() {
        writer.object_array(id(object), ARRAY, targets.iter().map(|target| id(*target))).unwrap();
    }
    roots.iter().for_each(|root| writer.root(id(*root), Root::JniGlobal).unwrap());
    writer.finish().unwrap()
}

fn analyse_file(file: std::fs::File) -> Result<Heap> {
    Heap::analyse(Source::new(file, &|_, _| {})?, &|_, _| {})
}

fn analyse(bytes: &[u8]) -> Result<Heap> {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(bytes).unwrap();
    analyse_file(file)
}

/// How far each object is from a root when `without` is gone.
fn distances(edges: &[Vec<usize>], roots: &[usize], without: Option<usize>) -> Vec<Option<usize>> {
    let mut distances = vec![None; edges.len()];
    let mut queue: VecDeque<_> = roots.iter().map(|root| (*root, 0)).collect();
    while let Some((object, distance)) = queue.pop_front() {
        if Some(object) != without && distances[object].is_none() {
            distances[object] = Some(distance);
            queue.extend(edges[object].iter().map(|target| (*target, distance + 1)));
        }
    }
    distances
}

#[test]
fn random_graphs_agree_with_removing_each_object() {
    let mut state = 1u64;
    let mut below = |limit: usize| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) as usize % limit
    };
    for round in 0..400 {
        let count = 1 + below(70);
        // Short hops make deep trees, and long ones make flat ones.
        let (reach, degree) = ([3, 6, count][round % 3], 2 + round % 4);
        let edges: Vec<Vec<_>> = (0..count)
            .map(|object| {
                (0..below(degree) + round % 2).map(|_| (object + count - 1 + below(reach + 1)) % count).collect()
            })
            .collect();
        let roots: Vec<_> = (0..1 + below(3)).map(|_| below(count)).collect();
        let heap = analyse(&dump(Vec::new(), &edges, &roots)).unwrap();
        let reachable = distances(&edges, &roots, None);
        for object in 0..count {
            let (node, left) = (heap.find(id(object)).unwrap(), distances(&edges, &roots, Some(object)));
            let freed = (0..count).filter(|other| reachable[*other].is_some() && left[*other].is_none());
            let expected: u64 = freed.map(|other| 16 + 8 * edges[other].len() as u64).sum();
            assert_eq!(heap.retained_size(node), expected, "object {object} of {edges:?} from {roots:?}");
            assert_eq!(heap.id(node).unwrap(), id(object));
            let steps = heap.path(node).unwrap().map(|path| path.steps);
            let length = steps.map(|steps| steps.iter().map(|step| 1 + step.skipped as usize).sum::<usize>() - 1);
            assert_eq!(length, reachable[object]);
            let referrers = edges.iter().filter(|targets| targets.contains(&object)).count();
            assert!(object > 0 || heap.referrers(node, 5).unwrap().1 == referrers as u64);
            assert!(heap.dominator(node).is_none_or(|above| heap.dominated(above).any(|child| child == node)));
        }
    }
}

#[test]
fn a_chain_of_ten_million_is_one_suspect() {
    const LENGTH: u64 = 10_000_000;
    let link = |index: u64| if index < LENGTH { 0x1000 + 24 * index } else { 0 };
    let mut writer = begin(BufWriter::new(tempfile::tempfile().unwrap()));
    let field = |name| Field { name, kind: Type::Object };
    let (statics, fields) = (vec![(field(2), link(0))], vec![field(1)]);
    writer.class(&vmd_hprof::Class { id: LINK, statics, fields, ..Default::default() }).unwrap();
    for index in 0..LENGTH {
        writer.instance(link(index), LINK, [(Type::Object, link(index + 1))].into_iter()).unwrap();
    }
    let heap = analyse_file(writer.finish().unwrap().into_inner().unwrap()).unwrap();
    let [suspect] = &heap.suspects().unwrap()[..] else { panic!("not one suspect") };
    assert_eq!(
        (&*suspect.holder, suspect.objects, suspect.retained),
        ("static field app.Link.HEAD", LENGTH, 24 * LENGTH)
    );
    let path = heap.path(heap.find(link(LENGTH - 1)).unwrap()).unwrap().unwrap();
    assert_eq!(path.steps.iter().map(|step| 1 + step.skipped).sum::<u64>(), LENGTH + 1);
}

/// Would take the square of its length if each element walked up the list to find its dominator.
#[test]
fn elements_shared_by_a_long_list_and_an_array_belong_to_neither() {
    const LENGTH: usize = 100_000;
    let elements: Vec<_> = (LENGTH + 1..=2 * LENGTH).collect();
    let mut edges: Vec<_> = (1..LENGTH).map(|next| vec![next]).collect();
    edges.extend([elements.clone(), elements]);
    edges.resize(2 * LENGTH + 1, Vec::new());
    let heap = analyse(&dump(Vec::new(), &edges, &[LENGTH, 0])).unwrap();
    assert_eq!(heap.dominated(Node::TOP).count(), LENGTH + 2);
}

fn use_everything(heap: &Heap) -> Result<()> {
    let _ = (heap.suspects()?, heap.threads()?, heap.loaders()?, heap.duplicate_strings()?, heap.finalizer_queue()?);
    heap.all().try_for_each(|node| heap.path(node).and(heap.members(node)).and(heap.elements(node, 0..9)).map(drop))
}

#[test]
fn every_cut_gives_what_came_before_it_and_no_damaged_byte_panics() {
    let bytes = dump(Vec::new(), &[vec![1, 2], vec![2], vec![]], &[0]);
    let mut most = 0;
    for cut in 31..bytes.len() {
        let heap = analyse(&bytes[..cut]).unwrap();
        assert!(heap.catalog.cut.as_ref().unwrap().offset <= cut as u64);
        assert!(heap.totals().0 >= most && heap.retained_count(Node::TOP) == heap.totals().0, "cut at {cut}");
        most = heap.totals().0;
        use_everything(&heap).unwrap();
        for damage in [0x00, 0x02, 0x21, 0x23, 0xff] {
            let mut damaged = bytes.clone();
            damaged[cut] = damage;
            let _ = use_everything(&analyse(&damaged).unwrap());
        }
    }
    assert_eq!(most, 3);
}

#[test]
fn gzip_is_read_whole_or_cut() {
    let edges: Vec<_> = (0..50_000).map(|object| vec![object / 2]).collect();
    let mut packed = Vec::new();
    dump(BlockGzip::new(&mut packed, 1), &edges, &[0]);
    let (whole, half) = (analyse(&packed).unwrap(), analyse(&packed[..packed.len() / 2]).unwrap());
    assert!(whole.catalog.cut.is_none() && whole.totals().0 == 50_000);
    assert!(half.catalog.cut.is_some() && (10_000..40_000).contains(&half.totals().0));
}

#[test]
fn the_old_format_with_four_byte_ids_is_read() {
    let words = |words: &[u32]| words.iter().flat_map(|word| word.to_be_bytes()).collect::<Vec<_>>();
    let (root, array) = ([&[0xff][..], &words(&[64])].concat(), [&[0x22][..], &words(&[64, 0, 2, 8, 128, 0])].concat());
    let entries = [root, array, [&[0x23][..], &words(&[128, 0, 2]), &[5, 0, b'h', 0, 0xe9]].concat()].concat();
    let header = [&b"JAVA PROFILE 1.0.1\0"[..], &words(&[4, 0, 0]), &[0x0c], &words(&[0, entries.len() as u32])];
    let heap = analyse(&[header.concat(), entries].concat()).unwrap();
    let (array, text) = (heap.find(64).unwrap(), heap.find(128).unwrap());
    assert!(heap.catalog.cut.is_none());
    assert_eq!(heap.retained_size(array), 24 + 16);
    assert_eq!(heap.elements(array, 0..9).unwrap(), [Value::Object(text), Value::Null]);
    assert_eq!(heap.text(text).unwrap().unwrap(), "hé");
}
