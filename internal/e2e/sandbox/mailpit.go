package sandbox

// mailpitVersion is the version that "make mail-tools" installs.
const mailpitVersion = "1.30.1"

// Mailpit is Tool for mailpit, an SMTP server that keeps what it gets.
func Mailpit() (string, error) {
	return findTool("mailpit", "SEXTON_MAIL_TOOLS", "mailpit-"+mailpitVersion)
}
