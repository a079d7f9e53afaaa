//! Sends a spooled dump. Each chunk is read only when the client has room for it, so a stalled client holds no thread.

use std::os::unix::fs::FileExt;
use std::sync::Arc;

use futures_util::stream::{self, StreamExt};
use tonic::Status;
use tonic::codegen::BoxStream;
use vmd_proto::v1::HeapDumpPart;
use vmd_proto::v1::heap_dump_part::{Chunk, Header, Part, Trailer};

use crate::Caller;
use crate::error::{Context, Error};
use crate::service::blocking;
use crate::spool::Spool;

const CHUNK_BYTES: u64 = 256 << 10;
const ZSTD_LEVEL: i32 = 1;

struct Transfer {
    spool: Arc<Spool>,
    id: String,
    /// The client has everything before this.
    resume_at: u64,
    /// How much the checksum covers.
    position: u64,
    checksum: crc32fast::Hasher,
    compress: bool,
}

/// The header, the chunks from `offset` on, and the trailer.
pub(crate) fn parts(
    spool: Arc<Spool>,
    id: String,
    offset: u64,
    compress: bool,
    caller: &Caller,
) -> Result<BoxStream<HeapDumpPart>, Status> {
    let size = spool.get(&id, caller)?.size;
    if offset > size {
        return Err(Error::Invalid(format!("offset {offset} is past the dump's {size} bytes")).into());
    }
    let header = Part::Header(Header { id: id.clone(), size });
    let transfer = Transfer { spool, id, resume_at: offset, position: 0, checksum: crc32fast::Hasher::new(), compress };
    let rest = stream::try_unfold(Some(transfer), |transfer| async {
        let Some(mut transfer) = transfer else { return Ok(None) };
        blocking(move || {
            let part = transfer.next()?;
            let more = matches!(part, Part::Chunk(_));
            Ok(Some((part, more.then_some(transfer))))
        })
        .await
    });
    Ok(Box::pin(stream::iter([Ok(header)]).chain(rest).map(|part| part.map(|part| HeapDumpPart { part: Some(part) }))))
}

impl Transfer {
    fn next(&mut self) -> Result<Part, Status> {
        loop {
            // Looking the dump up each time lets it expire under a client that has stopped reading.
            let dump = self.spool.get(&self.id, &Caller::default())?;
            let offset = self.position;
            if offset == dump.size {
                return Ok(Part::Trailer(Trailer { crc32: self.checksum.clone().finalize() }));
            }
            let end = if offset < self.resume_at { self.resume_at } else { dump.size };
            let mut data = vec![0; CHUNK_BYTES.min(end - offset) as usize];
            dump.file.read_exact_at(&mut data, offset).cannot(|| "read the spooled dump".to_owned())?;
            self.checksum.update(&data);
            self.position += data.len() as u64;
            if offset >= self.resume_at {
                if self.compress {
                    data = zstd::bulk::compress(&data, ZSTD_LEVEL).cannot(|| "compress the dump".to_owned())?;
                }
                return Ok(Part::Chunk(Chunk { offset, data, compressed: self.compress }));
            }
        }
    }
}
