package sandbox

// giteaVersion is the one that "make gitea-tools" installs.
const giteaVersion = "1.25.5"

// Gitea is Tool for gitea.
func Gitea() (string, error) {
	return findTool("gitea", "SEXTON_GITEA_TOOLS", "gitea-"+giteaVersion)
}
