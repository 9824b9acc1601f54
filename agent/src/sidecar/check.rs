//! Shows a candidate to the app's checker: in the checker's container, or outside a pod by running it.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use laminate_merge::generation::Generation;
use laminate_sidecar::check::{Answer, CANDIDATE, CONTROL, Request, SOCKET, Verdict, single_file};
use laminate_sidecar::spec::AgentSpec;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};
use tokio::time::timeout;

use crate::io::command::{self, PrivateFolder};
use crate::io::files::at;
use crate::io::volume::Volume;

/// How long the container has to answer, beyond its command's own time limit.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Checker {
    candidate: Volume,
    folder: PathBuf,
    /// `None` outside a pod.
    listener: Option<UnixListener>,
    connection: Option<UnixStream>,
    _temporary: Option<PrivateFolder>,
}

/// Gives the verdict on `files`, and the checker back for the next. `checker` is `None` until it has been set up.
pub(super) async fn check(
    spec: &AgentSpec,
    checker: Option<Box<Checker>>,
    files: Arc<Generation>,
) -> (Option<Box<Checker>>, Verdict) {
    let mut checker = match checker.map_or_else(|| Checker::open(spec), Ok) {
        Ok(checker) => checker,
        Err(error) => return (None, Verdict::CannotRun(error.to_string())),
    };
    let verdict = match checker.show(spec, &files) {
        Ok(()) if checker.listener.is_some() => checker.ask(spec.check_timeout).await,
        Ok(()) => checker.run(spec).await,
        Err(error) => Verdict::CannotRun(error.to_string()),
    };
    // A candidate counts against the agent's memory for as long as it is there.
    let _ = checker.show(spec, &Generation::default());
    checker.candidate.sweep();
    (Some(checker), verdict)
}

impl Checker {
    pub(super) fn open(spec: &AgentSpec) -> io::Result<Box<Self>> {
        let temporary = spec.check_dir.is_none().then(PrivateFolder::new).transpose()?;
        let root = spec
            .check_dir
            .as_deref()
            .or(temporary.as_ref().map(PrivateFolder::path))
            .unwrap_or(Path::new(""));
        let (folder, socket) = (root.join(CANDIDATE), root.join(CONTROL).join(SOCKET));
        let candidate = Volume::open_shared(&folder)?.laid_out(&spec.layout)?;
        let listen = |_| {
            let _ = fs::remove_file(&socket);
            let listener = UnixListener::bind(&socket)?;
            // Only the checker's container mounts this folder, and it may have another user.
            fs::set_permissions(&socket, Permissions::from_mode(0o666)).map(|()| listener)
        };
        let listener = spec.checker.as_ref().map(listen).transpose().map_err(at(&socket))?;
        Ok(Box::new(Self { candidate, folder, listener, connection: None, _temporary: temporary }))
    }

    fn show(&mut self, spec: &AgentSpec, files: &Generation) -> io::Result<()> {
        for (index, name) in spec.extra.sub_paths.iter().enumerate().filter(|_| self.listener.is_some()) {
            let (path, file) = (self.folder.with_file_name(single_file(index)), files.files.get(name));
            let set_mode = |mode: u32| fs::set_permissions(&path, Permissions::from_mode(mode));
            set_mode(0o600)
                .and_then(|()| fs::write(&path, file.map_or(&[][..], |file| file.content.expose())))
                .and_then(|()| set_mode(file.map_or(0o600, |file| file.mode)))
                .map_err(at(&path))?;
        }
        self.candidate.write(files, None)
    }

    /// Its output is dropped, since it may quote a Secret.
    async fn run(&self, spec: &AgentSpec) -> Verdict {
        let words = command::anchored(spec.check.as_ref().map_or(&[], |command| &command.0));
        let (folder, limit, awaited) = (self.folder.clone(), spec.check_timeout, Arc::new(()));
        let waiter = Arc::downgrade(&awaited);
        let run = move || {
            command::check(&words, limit, &|| waiter.strong_count() > 0, |command| {
                _ = command.current_dir(folder).stdout(Stdio::null()).stderr(Stdio::null())
            })
        };
        tokio::task::spawn_blocking(run).await.unwrap_or_else(|error| Verdict::CannotRun(error.to_string()))
    }

    async fn ask(&mut self, limit: Duration) -> Verdict {
        let Ok(Ok(mut stream)) = timeout(limit, self.connect()).await else {
            return Verdict::CannotRun("its container is not running".to_owned());
        };
        let candidate = self.candidate.number();
        let request = serde_json::to_string(&Request { candidate }).unwrap_or_default() + "\n";
        if let Err(error) = stream.write_all(request.as_bytes()).await {
            return Verdict::CannotRun(format!("its container does not listen: {error}"));
        }
        let mut line = String::new();
        let read =
            timeout(limit + GRACE, BufReader::new((&mut stream).take(4_096)).read_line(&mut line)).await;
        match (read, serde_json::from_str::<Answer>(&line)) {
            (_, Ok(answer)) if answer.candidate == candidate => {
                self.connection = Some(stream);
                answer.verdict
            }
            (Err(_), _) => Verdict::TimedOut,
            // A reset means that the request was never read.
            (Ok(Ok(0)), _) => Verdict::KilledContainer,
            _ => Verdict::CannotRun("its container gave no verdict on these files".to_owned()),
        }
    }

    /// The connection that is open stays in use, so that a command cannot put its own in the runner's place.
    async fn connect(&mut self) -> io::Result<UnixStream> {
        loop {
            let stream = match (self.connection.take(), &self.listener) {
                (Some(stream), _) => stream,
                (None, Some(listener)) => listener.accept().await?.0,
                (None, None) => return Err(io::ErrorKind::NotConnected.into()),
            };
            // The runner says nothing unasked, so anything to read is the end of one that has gone.
            let peeked = rustix::net::recv(
                &stream,
                &mut [0_u8; 1],
                rustix::net::RecvFlags::PEEK | rustix::net::RecvFlags::DONTWAIT,
            );
            if peeked.is_err_and(|error| error == rustix::io::Errno::AGAIN) {
                return Ok(stream);
            }
        }
    }
}
