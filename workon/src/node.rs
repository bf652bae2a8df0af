//! A node's name, which its home folder keeps.

use std::{fs, io, path::Path};

use workon_core::id::NodeId;

use crate::Error;

const LONGEST: usize = 100;

/// The name in the home's `node` file, which is made from the machine's name if it is missing.
pub(crate) fn name(home: &Path) -> Result<NodeId, Error> {
    let file = home.join("node");
    let read = || match fs::read_to_string(&file) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => create(&file),
        read => read,
    };
    read().and_then(|text| parse(&text)).map_err(Error::file("this node's name", &file))
}

fn create(file: &Path) -> io::Result<String> {
    let host = rustix::system::uname().nodename().to_string_lossy().replace(|c| !fits(c), "-");
    let name = format!("{host}-{:.6}", uuid::Uuid::new_v4().to_string());
    // Linked into place, so that of two processes one wins, and neither reads half a name.
    let draft = file.with_extension(&name);
    fs::write(&draft, name + "\n")?;
    let linked = fs::hard_link(&draft, file);
    fs::remove_file(draft)?;
    match linked {
        Err(error) if error.kind() != io::ErrorKind::AlreadyExists => Err(error),
        _ => fs::read_to_string(file),
    }
}

fn parse(text: &str) -> io::Result<NodeId> {
    let name = text.trim_start_matches('\u{feff}').trim().to_ascii_lowercase();
    if name.is_empty() || name.len() > LONGEST || !name.chars().all(fits) {
        let remedy = format!("write a name of up to {LONGEST} letters, digits, dots and dashes");
        return Err(io::Error::other(format!("it holds no name; {remedy}, or delete it")));
    }
    Ok(NodeId::new(name))
}

fn fits(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_home_keeps_a_name_of_its_own() {
        let [one, other] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let first = name(one.path()).unwrap();
        assert_eq!(name(one.path()).unwrap(), first);
        assert_ne!(name(other.path()).unwrap(), first);

        fs::write(one.path().join("node"), "\u{feff}Build-1\r\n").unwrap();
        assert_eq!(name(one.path()).unwrap(), NodeId::new("build-1"));
        fs::write(one.path().join("node"), "a/b").unwrap();
        assert!(name(one.path()).unwrap_err().to_string().contains("it holds no name"));
    }
}
