//! Checks a bundle, and writes the page about it.

use std::{fs, io, path::Path};

use countersign_proof::verify::{self, Report};
use countersign_record::Time;
use sha2::{Digest, Sha256};

use crate::{
    FileError, inputs, page,
    progress::{self, Progress},
};

pub struct BundleCheck<'a> {
    pub bundle: &'a Path,
    pub trust: &'a Path,
    /// An earlier checkpoint or bundle, which this log must extend.
    pub earlier: Option<&'a Path>,
    pub strict: bool,
    pub all_signatures: bool,
    /// Where to write the printable page, if one is wanted.
    pub page: Option<&'a Path>,
    /// The command with which the page tells its reader to repeat the check.
    pub program: &'a str,
    /// The date on the page. The result does not depend on it.
    pub now: Time,
}

struct BundleReader {
    file: fs::File,
    read: u64,
    total: u64,
    /// The page names the digest of the very bytes that were verified.
    digest: Option<Sha256>,
    progress: Progress,
}

impl BundleCheck<'_> {
    pub fn run(&self) -> Result<Report, FileError> {
        let inputs = [Some(self.bundle), Some(self.trust), self.earlier];
        if self.page.is_some_and(|page| inputs.iter().flatten().any(|input| is_same_file(page, input))) {
            return Err(FileError("--report names one of the files to check, and would overwrite it".into()));
        }
        let trust = inputs::trust(self.trust)?;
        let earlier = self.earlier.map(|file| inputs::earlier_checkpoint(file, &trust)).transpose()?;
        let check = |all_signatures: bool| {
            let file = inputs::open(self.bundle)?;
            let total = file.metadata().map_err(|error| inputs::unreadable(self.bundle, error))?.len();
            let digest = self.page.map(|_| Sha256::new());
            let mut source = BundleReader { file, read: 0, total, digest, progress: Progress::start() };
            let report = match all_signatures {
                true => verify::bundle(&mut source, trust.clone(), earlier.clone()),
                false => verify::bundle_by_last_heads(&mut source, trust.clone(), earlier.clone()),
            };
            Ok::<_, FileError>((report.map_err(|error| inputs::unreadable(self.bundle, error))?, source))
        };
        // Only a check of every signature says where a forgery begins, and a pipe cannot be read twice.
        let all_signatures = self.all_signatures || !self.bundle.is_file();
        let (mut report, mut source) = check(all_signatures)?;
        if !report.ok && !all_signatures {
            (report, source) = check(true)?;
        }
        let report = fail_on_warnings(report, self.strict);
        if let Some(path) = self.page {
            let check = page::Check {
                report: &report,
                trust: &trust,
                bundle_name: name(self.bundle),
                bundle_sha256: source.finish().map_err(|error| inputs::unreadable(self.bundle, error))?,
                command: self.command()?,
                at: self.now,
            };
            fs::write(path, page::render(&check))
                .map_err(|error| FileError(format!("cannot write {}: {}", path.display(), error.kind())))?;
        }
        Ok(report)
    }

    /// The command has bare file names, because the reader has the files, and not this machine's folders.
    fn command(&self) -> Result<String, FileError> {
        let word = |path| {
            let name = name(path);
            shlex::try_quote(&if name.starts_with('-') { format!("./{name}") } else { name })
                .map(String::from)
                .map_err(|error| inputs::unreadable(path, error))
        };
        let mut command = format!("{} {} --trust {}", self.program, word(self.bundle)?, word(self.trust)?);
        if let Some(earlier) = self.earlier {
            command += &format!(" --checkpoint {}", word(earlier)?);
        }
        command += if self.all_signatures { " --all-signatures" } else { "" };
        Ok(command + if self.strict { " --strict" } else { "" })
    }
}

/// Under `--strict`, a warning fails the report too.
pub fn fail_on_warnings(report: Report, strict: bool) -> Report {
    Report { ok: report.ok && (report.warnings.is_empty() || !strict), ..report }
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    // Comparing opens both, which could block on a pipe.
    one.is_file() && other.is_file() && same_file::is_same_file(one, other).unwrap_or(false)
}

impl BundleReader {
    /// The whole file's digest, though a failed verification may have stopped short of its end.
    fn finish(mut self) -> io::Result<String> {
        io::copy(&mut self, &mut io::sink())?;
        Ok(hex::encode(self.digest.unwrap_or_default().finalize()))
    }
}

impl io::Read for BundleReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.progress.show(|| progress::verifying(self.read, self.total));
        let count = self.file.read(buffer)?;
        self.read += count as u64;
        if let Some(digest) = &mut self.digest {
            digest.update(&buffer[..count]);
        }
        Ok(count)
    }
}
