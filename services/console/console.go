// Package console serves the web console's files. They hold no data: the page gets all of it from the API, with the
// user's token in a header. There is no cookie, so no other site can make a request in the user's name.
package console

import (
	"embed"
	"net/http"
)

//go:embed console
var files embed.FS

// policy allows the console's own files and calls, and no markup made from text.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; " +
	"form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// Before serves the console, and leaves every other request to the API.
func Before(api http.Handler) http.Handler {
	mux := http.NewServeMux()
	static := http.FileServerFS(files)
	mux.Handle("/", api)
	mux.Handle("GET /{$}", http.RedirectHandler("console/", http.StatusFound))
	mux.HandleFunc("GET /console/", func(w http.ResponseWriter, r *http.Request) {
		for name, value := range map[string]string{
			"Content-Security-Policy":    policy,
			"X-Content-Type-Options":     "nosniff",
			"Referrer-Policy":            "no-referrer",
			"Cross-Origin-Opener-Policy": "same-origin",
			"Cache-Control":              "no-cache",
		} {
			w.Header().Set(name, value)
		}
		static.ServeHTTP(w, r)
	})
	return mux
}
