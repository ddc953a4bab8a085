{{ include "actionmesh.peer" (list . "discovery" (merge (dict "args" (list "discovery" "--http" "0.0.0.0:8080")) .Values.discovery)) }}
