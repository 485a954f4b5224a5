//! The network link between the servers and the nodes.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use clap::ValueEnum;
use nix::libc;
use nix::poll::{PollFd, PollFlags, poll};
use nodeup_testbed::Cluster;
use nodeup_testbed::program::Run;

const ROUND_TRIP: Duration = Duration::from_millis(50);
const DEVICE: &str = "delay0";
const LARGEST_PACKET: usize = 1 << 16;

/// What a node sends to the file server or to registry.k8s.io goes into the device, and is delivered when it comes out again.
/// The rule has to come before the one for local addresses, and a packet that has found its socket is not forwarded.
const ROUTE_THROUGH_DEVICE: &str = "ip link set delay0 txqueuelen 10000 up
echo 1 >/proc/sys/net/ipv4/ip_forward
echo 0 | tee /proc/sys/net/ipv4/{conf/{all,delay0}/rp_filter,ip_early_demux}
ip route add default dev delay0 table 80
ip rule add priority 20 lookup local
ip rule add priority 10 iif bridge0 ipproto tcp dport 80 lookup 80
ip rule add priority 11 iif bridge0 ipproto tcp to 10.77.0.2 lookup 80
ip rule delete priority 0";
const RESTORE_ROUTES: &str = "ip rule add priority 0 lookup local
ip rule delete priority 10
ip rule delete priority 11
ip rule delete priority 20
echo 0 >/proc/sys/net/ipv4/ip_forward
echo 1 >/proc/sys/net/ipv4/ip_early_demux";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum Link {
    Unthrottled,
    Gigabit,
    Delayed,
}

impl Link {
    pub(super) fn describe(self) -> &'static str {
        match self {
            Self::Unthrottled => "unthrottled",
            Self::Gigabit => "1 Gbit/s",
            Self::Delayed => "1 Gbit/s and 50 ms",
        }
    }

    /// Does `work` with the nodes on this link.
    pub(super) fn run_with<T>(self, cluster: &Cluster, work: impl FnOnce() -> Result<T>) -> Result<T> {
        if self == Self::Unthrottled {
            return work();
        }
        on_network(cluster, "tc qdisc add dev bridge0 root tbf rate 1gbit burst 1mb latency 50ms")?;
        let outcome = if self == Self::Delayed { run_delayed(cluster, work) } else { work() };
        on_network(cluster, "tc qdisc delete dev bridge0 root").and(outcome)
    }
}

fn run_delayed<T>(cluster: &Cluster, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let (device, is_done) = (cluster.on_network(open_device)?, AtomicBool::new(false));
    on_network(cluster, ROUTE_THROUGH_DEVICE)?;
    let outcome = thread::scope(|scope| {
        let delaying = scope.spawn(|| delay(&device, &is_done));
        let outcome = work();
        is_done.store(true, Ordering::Relaxed);
        delaying.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(outcome)
    });
    on_network(cluster, RESTORE_ROUTES).and(outcome)
}

fn on_network(cluster: &Cluster, script: &str) -> Result<()> {
    cluster.command("bash").args(["-ec", script]).text().map(drop)
}

/// Not every kernel has netem. TCP is the kernel's own all the same, with its slow start and its windows.
fn delay(mut device: &File, is_done: &AtomicBool) -> Result<()> {
    let (held, due) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::scope(|scope| {
        scope.spawn(move || {
            for (time, packet) in due {
                thread::sleep(time.saturating_duration_since(Instant::now()));
                _ = device.write(&packet);
            }
        });
        let (held, mut packet) = (held, vec![0; LARGEST_PACKET]);
        while !is_done.load(Ordering::Relaxed) {
            if poll(&mut [PollFd::new(device.as_fd(), PollFlags::POLLIN)], 100_u8)? > 0 {
                let length = device.read(&mut packet)?;
                held.send((Instant::now() + ROUND_TRIP, packet[..length].to_vec()))?;
            }
        }
        Ok(())
    })
}

/// The device lasts as long as the file is open.
#[expect(unsafe_code, reason = "a TUN device is made by an ioctl")]
fn open_device() -> Result<File> {
    /// The kernel's `struct ifreq`, as TUNSETIFF reads it.
    #[repr(C, align(8))]
    struct Request([u8; libc::IFNAMSIZ], libc::c_short, [u8; 22]);

    let file =
        File::options().read(true).write(true).open("/dev/net/tun").context("a delayed link needs /dev/net/tun")?;
    let mut request = Request([0; libc::IFNAMSIZ], (libc::IFF_TUN | libc::IFF_NO_PI) as libc::c_short, [0; 22]);
    request.0[..DEVICE.len()].copy_from_slice(DEVICE.as_bytes());
    // SAFETY: the descriptor is open, and the request has the size and layout that the kernel expects.
    nix::errno::Errno::result(unsafe { libc::ioctl(file.as_raw_fd(), libc::TUNSETIFF, &raw mut request) })?;
    Ok(file)
}
