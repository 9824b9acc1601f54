//! `-f`: finds and reads manifests in files, in folders and on standard input.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use laminate_model::Escaped;
use laminate_model::kubernetes::manifest::{self, Document, Finding};

use crate::io::Usage;

const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

#[derive(Debug, Clone, Default, clap::Args)]
pub(crate) struct Files {
    /// Manifests: a file, a folder, or - for standard input; may be repeated
    #[arg(long = "filename", short = 'f', value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,

    /// Also read the folders within those given to -f
    #[arg(long, short = 'R', requires = "paths")]
    pub(crate) recursive: bool,
}

/// What `-f` held.
#[derive(Debug, Default)]
pub(crate) struct Input {
    pub(crate) documents: Vec<Arc<Document>>,
    /// Why some files have no documents here.
    pub(crate) errors: Vec<Finding>,
    /// The arguments of `-f` that gave no object.
    pub(crate) empty: Vec<PathBuf>,
}

impl Input {
    /// Every document, or else an error with one line for each that cannot be read.
    pub(crate) fn complete(self) -> Result<Vec<Arc<Document>>> {
        let lines: Vec<String> = self.errors.iter().map(ToString::to_string).collect();
        ensure!(lines.is_empty(), "{}", lines.join("\n"));
        Ok(self.documents)
    }
}

impl Files {
    pub(crate) fn require(&self) -> Result<(), Usage> {
        let usage = || Usage("name the manifests with -f, or pass -f - for standard input".to_owned());
        (!self.paths.is_empty()).then_some(()).ok_or_else(usage)
    }

    pub(crate) fn reads_stdin(&self) -> bool {
        self.paths.iter().any(|path| is_stdin(path))
    }

    /// Fails only if a file cannot be read at all.
    pub(crate) fn read(&self) -> Result<Input> {
        let mut input = Input { empty: self.paths.clone(), ..Input::default() };
        for path in self.list()? {
            let name = if is_stdin(&path) { "<stdin>".into() } else { path.to_string_lossy() };
            let bytes =
                if is_stdin(&path) { bounded(io::stdin()) } else { File::open(&path).and_then(bounded) };
            let bytes = bytes.with_context(|| format!("cannot read {}", Escaped(&name)))?;
            // What a failed `helm template` leaves in a pipe must not pass for manifests with no fault.
            if bytes.trim_ascii().is_empty() {
                ensure!(!is_stdin(&path), "standard input is empty");
                ensure!(path.is_file(), "{} is empty", Escaped(&name));
            }
            let read = manifest::read(&name, &bytes);
            if !read.as_ref().is_ok_and(|documents| documents.iter().all(|document| document.value.is_null()))
            {
                input.empty.retain(|named| !path.starts_with(named));
            }
            match read {
                Ok(documents) => input.documents.extend(documents),
                Err(errors) => input.errors.extend(errors),
            }
        }
        Ok(input)
    }

    fn list(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for path in &self.paths {
            let name = path.to_string_lossy();
            if name.contains("://") {
                bail!("-f takes no URL; download it and pipe it to -f -");
            } else if is_stdin(path) || !path.is_dir() {
                files.extend((!files.contains(path)).then(|| path.clone()));
            } else {
                let found = self.walk(path).with_context(|| format!("cannot read {}", Escaped(&name)))?;
                let hint = if self.recursive { "" } else { "; pass -R to look in its folders too" };
                ensure!(!found.is_empty(), "{} has no .yaml, .yml or .json file{hint}", Escaped(&name));
                files.extend(found);
            }
        }
        Ok(files)
    }

    /// Hidden names are editors' scratch files and `.git`. Links to folders are not followed, as they can loop.
    fn walk(&self, root: &Path) -> io::Result<Vec<PathBuf>> {
        let (mut folders, mut files) = (vec![root.to_owned()], Vec::new());
        while let Some(folder) = folders.pop() {
            for entry in fs::read_dir(folder)? {
                let entry = entry?;
                let path = entry.path();
                let extension = path.extension().unwrap_or_default();
                if entry.file_name().as_encoded_bytes().starts_with(b".") {
                    continue;
                } else if entry.file_type()?.is_dir() {
                    folders.extend(self.recursive.then_some(path));
                } else if EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known)) {
                    files.push(path);
                }
            }
        }
        files.sort();
        Ok(files)
    }
}

fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Reads one byte past the limit at most, which is enough for it to be refused.
pub(super) fn bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(manifest::MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}
