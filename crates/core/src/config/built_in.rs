//! The profiles that need no config file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::file::File;
use crate::input::Input;
use crate::options::Layer;

const PROFILES: &str = include_str!("profiles.toml");

/// The built-in profiles, by name. They are read as a user's would be.
pub fn built_in_profiles() -> Result<BTreeMap<String, Layer>> {
    let input = Input {
        name: "the built-in profiles".to_owned(),
        text: PROFILES.to_owned(),
    };
    let file = File::parse(Path::new("/"), &input)?;
    Ok(file.unwrap_or_default().profiles)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_profile_points_its_trainer_at_the_run_directory_and_asks_for_no_resources() {
        let profiles = built_in_profiles().unwrap();
        assert!(!profiles.is_empty());
        for (name, profile) in profiles {
            let arguments = profile.parse().unwrap().default_arg;
            assert!(arguments.concat().contains("{run_dir}"), "{name}");
            for key in profile.entries().keys() {
                let allowed = ["default-arg", "resume-arg", "env"];
                assert!(allowed.contains(&key.as_str()), "{name} sets {key}");
            }
        }
    }
}
