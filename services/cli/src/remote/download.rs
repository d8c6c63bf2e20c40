//! Saves a long answer, with progress.

use std::{
    io::{self, Write},
    path::Path,
};

use countersign_api::client::{RequestBuilder, send};

use crate::{
    exit::{Failure, Outcome},
    progress::Progress,
};

/// Gives the number of bytes. The file is written beside its place and renamed, so a partial one never has its name.
pub async fn download(request: RequestBuilder, out: &Path) -> Outcome<usize> {
    let folder = out.parent().filter(|folder| folder != &Path::new("")).unwrap_or(Path::new("."));
    let mut file = tempfile::NamedTempFile::new_in(folder).map_err(|error| unwritable(out, error))?;
    let (mut response, mut bytes, mut progress) = (send(request).await?, 0, Progress::start());
    while let Some(chunk) =
        response.chunk().await.map_err(|_| Failure::refused("the export broke off; try again"))?
    {
        file.write_all(&chunk).map_err(|error| unwritable(out, error))?;
        bytes += chunk.len();
        progress.show(|| format!("exported {} MiB", bytes >> 20));
    }
    file.as_file()
        .sync_all()
        .and_then(|()| Ok(file.persist(out)?))
        .map_err(|error| unwritable(out, error))?;
    Ok(bytes)
}

pub fn unwritable(path: &Path, error: io::Error) -> Failure {
    Failure::refused(format!("cannot write {}: {}", path.display(), error.kind()))
}
