//! The calls into the kernel, each behind a safe function.
#![allow(unsafe_code, reason = "the standard library and rustix have none of these calls")]

use std::{
    io,
    mem::MaybeUninit,
    os::fd::{AsRawFd, BorrowedFd, OwnedFd},
    ptr,
};

use libc::c_int;
use rustix::{
    event::kqueue::{Event, EventFilter, EventFlags, ProcessEvents, kevent, kqueue},
    process::{Pid, Resource, Rlimit, setrlimit},
};

/// XNU's `proc_uniqidentifierinfo`, which the SDK leaves out.
#[repr(C)]
pub(super) struct Identifiers {
    _executable_uuid: [u8; 16],
    pub unique_id: u64,
    _parent_unique_id: u64,
    pub pid_version: i32,
    _reserved: [u32; 5],
}

/// XNU's `proc_regionwithpathinfo`: the first mapping at or above an address.
#[repr(C)]
pub(super) struct Region {
    _protection_and_counts: [u32; 20],
    pub address: u64,
    pub size: u64,
    pub file: libc::vnode_info_path,
}

const _: () = assert!(size_of::<Identifiers>() == 56 && size_of::<Region>() == 1272);

/// What `proc_pidinfo` answers for one flavor.
///
/// # Safety
///
/// Any bytes must make a valid value.
pub(super) unsafe trait Answer {
    const FLAVOR: c_int;
}

macro_rules! answers {
    ($($answer:ty = $flavor:expr),*) => {$(
        // SAFETY: it is made of integers alone.
        unsafe impl Answer for $answer {
            const FLAVOR: c_int = $flavor;
        }
    )*};
}

answers!(
    libc::proc_bsdinfo = libc::PROC_PIDTBSDINFO,
    libc::proc_bsdshortinfo = libc::PROC_PIDT_SHORTBSDINFO,
    libc::proc_vnodepathinfo = libc::PROC_PIDVNODEPATHINFO,
    Region = libc::PROC_PIDREGIONPATHINFO,
    Identifiers = 17
);

pub(super) fn ask<T: Answer>(pid: u32, argument: u64) -> io::Result<T> {
    let (mut answer, size) = (MaybeUninit::<T>::zeroed(), size_of::<T>() as c_int);
    // SAFETY: the buffer is live memory of the stated size.
    match unsafe {
        libc::proc_pidinfo(pid.cast_signed(), T::FLAVOR, argument, answer.as_mut_ptr().cast(), size)
    } {
        // SAFETY: it is filled in, and any bytes are a valid `Answer`.
        written if written == size => Ok(unsafe { answer.assume_init() }),
        ..=0 => Err(io::Error::last_os_error()),
        _ => Err(io::ErrorKind::InvalidData.into()),
    }
}

pub(super) fn executable_path(pid: u32) -> Option<Vec<u8>> {
    let mut path = vec![0; libc::PROC_PIDPATHINFO_MAXSIZE as usize];
    // SAFETY: the buffer is live memory of the stated size.
    let length =
        unsafe { libc::proc_pidpath(pid.cast_signed(), path.as_mut_ptr().cast(), path.len() as u32) };
    path.truncate(usize::try_from(length).ok().filter(|length| *length > 0)?);
    Some(path)
}

/// All of it, since a buffer that is too short gets the end and not the start.
pub(super) fn argument_area(pid: u32) -> Option<Vec<u8>> {
    // SAFETY: it takes no pointer.
    let mut size = usize::try_from(unsafe { libc::sysconf(libc::_SC_ARG_MAX) }).ok()?;
    let mut area = vec![0; size];
    let mut name = [libc::CTL_KERN, libc::KERN_PROCARGS2, pid.cast_signed()];
    // SAFETY: the name has three parts, and the buffer is live memory of the stated size.
    let status = unsafe {
        libc::sysctl(name.as_mut_ptr(), 3, area.as_mut_ptr().cast(), &mut size, ptr::null_mut(), 0)
    };
    area.truncate(size);
    (status == 0).then_some(area)
}

pub(super) fn peer_pid_and_uid(socket: BorrowedFd) -> io::Result<(u32, u32)> {
    let (socket, mut uid, mut gid) = (socket.as_raw_fd(), 0, 0);
    // SAFETY: both pointers are to live integers.
    succeeded(unsafe { libc::getpeereid(socket, &mut uid, &mut gid) })?;
    let (mut pid, mut size) = (0_u32, size_of::<libc::pid_t>() as libc::socklen_t);
    let value = (&raw mut pid).cast();
    // SAFETY: `value` points to `size` bytes of live memory.
    succeeded(unsafe { libc::getsockopt(socket, libc::SOL_LOCAL, libc::LOCAL_PEERPID, value, &mut size) })?;
    Ok((pid, uid))
}

/// An event queue is itself readable while it holds an event.
pub(crate) fn exit_signal(pid: u32) -> io::Result<OwnedFd> {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw).ok_or(io::ErrorKind::NotFound)?;
    let exit =
        Event::new(EventFilter::Proc { pid, flags: ProcessEvents::EXIT }, EventFlags::ADD, ptr::null_mut());
    let queue = kqueue()?;
    let no_events: &mut [Event] = &mut [];
    // SAFETY: the event names a process, and no descriptor.
    unsafe { kevent(&queue, &[exit], no_events, None) }?;
    Ok(queue)
}

pub(crate) fn refuse_debuggers() -> io::Result<()> {
    setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) })?;
    // SAFETY: this request reads none of its arguments.
    succeeded(unsafe { libc::ptrace(libc::PT_DENY_ATTACH, 0, ptr::null_mut(), 0) })
}

fn succeeded(status: c_int) -> io::Result<()> {
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

pub(crate) fn pids() -> Vec<u32> {
    // No pid is higher.
    let mut pids = vec![0_u32; 100_000];
    let bytes = size_of_val(&pids[..]) as libc::c_int;
    // SAFETY: the buffer is live memory of the stated size.
    let count = unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), bytes) };
    pids.truncate(usize::try_from(count).unwrap_or(0));
    pids
}
