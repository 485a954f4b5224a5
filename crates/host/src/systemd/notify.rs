//! The line that `systemctl status` shows for the unit that we run in.

use std::os::unix::net::UnixDatagram;

/// Sends a status line to systemd. It does nothing if `NOTIFY_SOCKET` is not set.
pub fn show_status(line: &str) {
    let (Some(socket), Ok(sender)) = (std::env::var_os("NOTIFY_SOCKET"), UnixDatagram::unbound()) else { return };
    let message = format!("STATUS={}", line.lines().next().unwrap_or_default());
    _ = sender.set_nonblocking(true).and_then(|()| sender.send_to(message.as_bytes(), socket));
}
