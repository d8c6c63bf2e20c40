//! Local sockets, at paths of any length.

use std::{
    fs::{self, File, Permissions},
    io,
    os::{
        fd::AsRawFd,
        unix::fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

pub use std::os::unix::net::UnixStream as BlockingStream;
pub use tokio::net::{
    UnixListener as Listener, UnixStream as Stream,
    unix::{OwnedReadHalf as ReadHalf, OwnedWriteHalf as WriteHalf},
};

/// `sun_path` has 104 bytes on macOS and 108 on Linux.
const MAX_SOCKET_PATH_BYTES: usize = 103;

/// Who may connect.
#[derive(Clone, Copy)]
pub enum Access {
    Owner,
    Everyone,
}

/// Replaces any socket at `path`, so the caller must know that no process listens there.
pub fn listen(path: &Path, access: Access) -> io::Result<Listener> {
    fs::remove_file(path).ok();
    let (address, _folder) = address(path)?;
    let listener = Listener::bind(address)?;
    let mode = match access {
        Access::Owner => 0o600,
        Access::Everyone => 0o666,
    };
    fs::set_permissions(path, Permissions::from_mode(mode)).map(|()| listener)
}

pub async fn connect(path: &Path) -> io::Result<Stream> {
    let (address, _folder) = address(path)?;
    Stream::connect(address).await
}

/// The account that holds the other end of a TCP connection on IPv4 loopback. Only Linux tells.
pub fn owner_of_peer(tcp: &tokio::net::TcpStream) -> Option<u32> {
    let spelled = |address: io::Result<std::net::SocketAddr>| match address.ok()? {
        std::net::SocketAddr::V4(at) => {
            Some(format!("{:08X}:{:04X}", u32::from_ne_bytes(at.ip().octets()), at.port()))
        }
        std::net::SocketAddr::V6(_) => None,
    };
    let (theirs, ours) = (spelled(tcp.peer_addr())?, spelled(tcp.local_addr())?);
    // A socket of IPv6 may reach IPv4 too, and then its addresses end in the same digits.
    ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().find_map(|table| {
        io::BufRead::lines(io::BufReader::new(File::open(table).ok()?)).map_while(Result::ok).find_map(
            |line| {
                let [_, local, remote, _, _, _, _, uid, ..] = Vec::from_iter(line.split_whitespace())[..]
                else {
                    return None;
                };
                (local.ends_with(&theirs) && remote.ends_with(&ours)).then(|| uid.parse().ok())?
            },
        )
    })
}

/// Makes `link` lead to the socket at `path`, in place of whatever was there.
pub fn link(path: &Path, link: &Path) -> io::Result<()> {
    fs::remove_file(link).ok();
    symlink(fs::canonicalize(path)?, link)
}

/// For a caller that goes on with plain threads.
pub fn into_blocking(reader: ReadHalf, writer: WriteHalf) -> io::Result<BlockingStream> {
    let socket = reader.reunite(writer).map_err(io::Error::other)?.into_std()?;
    socket.set_nonblocking(false).map(|()| socket)
}

/// A path too long for a socket's address is reached through a descriptor of its folder, which must stay
/// open meanwhile.
fn address(path: &Path) -> io::Result<(PathBuf, Option<File>)> {
    match path.parent().zip(path.file_name()) {
        Some((folder, name)) if path.as_os_str().len() > MAX_SOCKET_PATH_BYTES => {
            let folder = File::open(folder)?;
            Ok((Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name), Some(folder)))
        }
        _ => Ok((path.into(), None)),
    }
}
