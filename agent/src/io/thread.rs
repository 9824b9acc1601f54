//! A second thread, for what must go on while the first one merges.

use std::io;

use tokio::sync::oneshot;

/// Runs `work` on a thread and a runtime of its own. The result says when it has ended.
pub fn aside<F: Future<Output = ()>>(
    name: &str,
    work: impl FnOnce() -> F + Send + 'static,
) -> io::Result<oneshot::Receiver<()>> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let (ended, end) = oneshot::channel();
    std::thread::Builder::new().name(name.to_owned()).spawn(move || {
        runtime.block_on(work());
        let _ = ended.send(());
    })?;
    Ok(end)
}
