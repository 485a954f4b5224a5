//! A TCP server with a thread for each connection.

use std::io::{self, PipeReader, PipeWriter, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};

use anyhow::Result;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket;

/// Dropping it refuses new connections and breaks those that are open.
pub(crate) struct Server {
    pub(crate) address: SocketAddr,
    stop: PipeWriter,
    acceptor: Option<JoinHandle<()>>,
}

impl Server {
    /// `serve` runs in the namespaces of the calling thread. Its errors are printed.
    pub(crate) fn start(
        listener: TcpListener,
        serve: impl Fn(&TcpStream) -> Result<()> + Send + Sync + 'static,
    ) -> Result<Self> {
        let (address, serve) = (listener.local_addr()?, Arc::new(serve));
        let (stopped, stop) = io::pipe()?;
        let acceptor = thread::spawn(move || {
            let mut open: Vec<Weak<TcpStream>> = Vec::new();
            while wait_for_client(&listener, &stopped) {
                let Ok((stream, _)) = listener.accept() else { continue };
                let (stream, serve) = (Arc::new(stream), serve.clone());
                open.push(Arc::downgrade(&stream));
                thread::spawn(move || serve(&stream).inspect_err(|error| eprintln!("a test server failed: {error:#}")));
            }
            // Closing it is not enough while a child that another thread has just forked holds a copy.
            let _ = socket::shutdown(listener.as_raw_fd(), socket::Shutdown::Both);
            for stream in open.iter().filter_map(Weak::upgrade) {
                let _ = stream.shutdown(Shutdown::Both);
            }
        });
        Ok(Self { address, stop, acceptor: Some(acceptor) })
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.stop.write_all(b"stop");
        let _ = self.acceptor.take().map(JoinHandle::join);
    }
}

/// Returns false once the server is to stop.
fn wait_for_client(listener: &TcpListener, stopped: &PipeReader) -> bool {
    let mut watched = [stopped.as_fd(), listener.as_fd()].map(|fd| PollFd::new(fd, PollFlags::POLLIN));
    loop {
        match poll(&mut watched, PollTimeout::NONE) {
            Err(Errno::EINTR) => {}
            result => return result.is_ok() && watched[0].any() == Some(false),
        }
    }
}

/// Copies bytes both ways until either side closes.
pub fn relay(client: &TcpStream, server: &TcpStream) {
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
        let _ = to.shutdown(Shutdown::Both);
    };
    thread::scope(|scope| {
        scope.spawn(|| copy(client, server));
        copy(server, client);
    });
}
