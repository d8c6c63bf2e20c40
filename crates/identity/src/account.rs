use std::{
    ffi::{CStr, OsStr},
    mem::MaybeUninit,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
    ptr,
};

/// The name of a local account, or its number where it has none, as in many containers.
pub fn account_name(uid: u32) -> String {
    name_and_home(uid).map_or_else(|| uid.to_string(), |(name, _)| name)
}

pub fn account_home(uid: u32) -> Option<PathBuf> {
    name_and_home(uid).map(|(_, home)| home)
}

#[allow(unsafe_code, reason = "only the C library knows the accounts that come from a directory service")]
fn name_and_home(uid: u32) -> Option<(String, PathBuf)> {
    let mut entry = MaybeUninit::<libc::passwd>::uninit();
    let mut strings = vec![0; 16 * 1024];
    let mut found = ptr::null_mut();
    // SAFETY: each pointer is to live memory of the stated size.
    unsafe { libc::getpwuid_r(uid, entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found) };
    if found.is_null() {
        return None;
    }
    // SAFETY: `found` points to `entry`, now filled in, whose name and home are C strings in `strings`.
    let [name, home] = unsafe { [(*found).pw_name, (*found).pw_dir].map(|text| CStr::from_ptr(text)) };
    Some((name.to_string_lossy().into(), OsStr::from_bytes(home.to_bytes()).into()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_account_has_its_name_or_else_its_number() {
        assert_eq!(super::account_name(0), "root");
        assert_eq!(super::account_name(3_999_999_999), "3999999999");
    }
}
